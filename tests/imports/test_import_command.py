"""The `import_subjects` command."""

import io

import pytest
from django.core.management import CommandError

from cordonsite.management.commands.import_subjects import Command


@pytest.fixture
def run_import(rescue_tenant, tmp_path):
    def run_command(content, *arguments):
        (path := tmp_path / "sites.csv").write_text(content)
        command = Command(stdout=(output := io.StringIO()))
        parser = command.create_parser("cordon", "import_subjects")
        command.handle(**vars(parser.parse_args([str(path), "--tenant", rescue_tenant.tenant.slug, *arguments])))
        return output.getvalue()

    return run_command


def test_arguments_name_the_header_row_the_id_and_the_other_columns(rescue_tenant, run_import):
    content = "Part,Damage,Size\nRef,Grading,Storeys\nA,Destroyed,4\n"
    arguments = ["--header-row", "2", "--id-column", "ref", "--column", "Grading=triage", "--column", "Storeys=floors"]
    arguments += ["--value", "Grading", "Destroyed", "C"]
    assert "A: floors = 4; triage = C\nIt would import 1 subject." in run_import(content, *arguments, "--dry-run")
    assert rescue_tenant.admin_client.list_items("/beliefs") == []
    assert "Added 1 of 1 rows" in run_import(content, *arguments)
    assert rescue_tenant.get_belief_values("A", "triage") == ["C"]


def test_a_question_names_the_arguments_that_answer_it(rescue_tenant, run_import):
    content = "id,missing,observed_at\nA,1,03/12/2026\n"
    with pytest.raises(CommandError, match=r"Nothing was imported(?s:.*)--date-order day-first"):
        run_import(content)
    assert "A at 2026-12-03 00:00" in run_import(content, "--date-order", "day-first", "--dry-run")


def test_an_omitted_cell_fails_the_command_after_the_rest_is_imported(rescue_tenant, run_import):
    with pytest.raises(CommandError, match=r"Left out: 1 cell\.\nLine 2, floors"):
        run_import("id,floors,missing\nA,tall,2\n")
    assert rescue_tenant.get_belief_values("A", "missing") == [2]
