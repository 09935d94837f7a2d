import shlex
from argparse import ArgumentParser
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from django.core.management import CommandError

from cordonsite.supervisor.base import InstanceCommand, require_tenant
from memory.imports import plan_execution, planning, previews
from memory.imports.columns import ID_TARGET
from memory.imports.options import COLUMN_NAME_PREFIX, ImportOptions, Question
from memory.imports.plan import ImportPlan

MAX_PREVIEW_ROWS = 20


class Command(InstanceCommand):
    help = (
        "Import subjects, teams or a map from CSV, a workbook, GeoJSON, GPX, KML or OpenStreetMap. "
        "It exits with 1 if any row or cell is left out."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path)
        parser.add_argument("--tenant", required=True)
        parser.add_argument("--dry-run", action="store_true", help="Say what it would add, and add nothing.")
        parser.add_argument("--overwrite", action="store_true", help="Let undated rows replace what has been reported.")
        kind = parser.add_mutually_exclusive_group()
        kind.add_argument("--teams", dest="kind", action="store_const", const="teams", help="It lists teams.")
        kind.add_argument("--map-only", dest="kind", action="store_const", const="map", help="Only draw the map.")
        kind.add_argument(
            "--subjects", dest="kind", action="store_const", const="subjects", help="Make OSM buildings subjects."
        )
        layout = parser.add_argument_group("layout, if it is not detected")
        layout.add_argument("--encoding", help="Of a text file, such as cp1251.")
        layout.add_argument("--sheet", help="The name of the workbook's sheet.")
        layout.add_argument("--header-row", type=int, metavar="NUMBER", help="The header's row or line, from 1.")
        layout.add_argument("--id-column", metavar="COLUMN", help="The column that names each subject or team.")
        layout.add_argument(
            "--column",
            action="append",
            default=[],
            metavar="COLUMN=TARGET",
            help="Map a column to a predicate, observed_at, lat, lon or lat,lon. An empty TARGET skips it.",
        )
        layout.add_argument(
            "--value",
            action="append",
            default=[],
            nargs=3,
            metavar=("COLUMN", "TEXT", "VALUE"),
            help="Read TEXT in COLUMN as VALUE.",
        )
        answers = parser.add_argument_group("answers, for an ambiguous file")
        answers.add_argument("--decimal-mark", choices=["point", "comma"])
        answers.add_argument("--date-order", choices=["day-first", "month-first"])
        answers.add_argument("--date", metavar="YYYY-MM-DD", help="The day of times that have no date.")
        answers.add_argument(
            "--case-variants", choices=["same", "distinct"], help="For names that differ only in case."
        )

    def handle(self, *, file: Path, tenant: str, dry_run: bool, **arguments: Any) -> None:
        target_tenant = require_tenant(tenant)
        caller = target_tenant.build_caller("command line", "admin")
        try:
            planning.validate_file_size(file.stat().st_size)
            plan = planning.build_plan(caller, file.name, file.read_bytes(), _parse_options(arguments))
        except OSError as error:
            raise CommandError(f"{file}: {error.strerror}.") from None
        for remark in plan.list_remarks() + plan.encoding_warnings:
            self.stdout.write(remark)
        if not plan.is_runnable:
            raise CommandError("\n".join(["Nothing was imported.", *_list_obstacles(plan)]))
        changes = plan_execution.compute_row_changes(caller, plan)
        if changes.outranked:
            self.stdout.write(f"Left as reported, unless you --overwrite: {', '.join(changes.outranked)}.")
        if dry_run:
            if unchanged_count := len(plan.rows) - len(changes.rows):
                self.stdout.write(f"Unchanged since an earlier import: {unchanged_count:,}.")
            self._print_preview(plan)
        else:
            self.stdout.write(plan_execution.execute_plan(target_tenant, caller, file.name, plan, self._print_progress))
        if plan.omissions:
            raise CommandError("\n".join([plan.omission_summary, *plan.omissions]))

    def _print_preview(self, plan: ImportPlan) -> None:
        for row in previews.list_row_previews(plan, MAX_PREVIEW_ROWS):
            time = "" if row.observed_at is None else f" at {datetime.fromtimestamp(row.observed_at // 1000, UTC)}"
            self.stdout.write(f"{row.name}{time}: {'; '.join(map(' = '.join, row.claims))}")
        self.stdout.write(f"It would import {plan.describe_contents()}.")

    def _print_progress(self, done: int, total: int) -> None:
        if self.stderr.isatty():
            self.stderr.write(f"{done:,} of {total:,}", ending="\r")


def _parse_options(arguments: dict[str, Any]) -> ImportOptions:
    options = ImportOptions.parse({n: arguments[n] for n in ImportOptions.model_fields if n in arguments}, strict=False)
    for mapping in arguments["column"]:
        name, separator, target = mapping.rpartition("=")
        if not separator:
            raise CommandError(f"--column takes COLUMN=TARGET, not “{mapping}”.")
        options.columns[COLUMN_NAME_PREFIX + name] = target
    if arguments["id_column"]:
        options.columns[COLUMN_NAME_PREFIX + arguments["id_column"]] = ID_TARGET
    for name, text, value in arguments["value"]:
        options.values.setdefault(COLUMN_NAME_PREFIX + name, {})[text] = value
    return options


def _list_obstacles(plan: ImportPlan) -> list[str]:
    """Return the questions and the refusal of `plan`, each with the arguments that settle it."""
    lines = list(map(_format_question, plan.questions))
    if plan.refusal:
        hint = "Use --id-column, --column or --header-row to say how to read it."
        lines += [plan.refusal, *(plan.omissions or [hint] * bool(plan.columns))]
    return lines


def _format_question(question: Question) -> str:
    flag = f"--{question.option.replace('_', '-')}"
    answers = [
        f"{flag} {shlex.quote(value)}" + f" ({label})" * (label != value) for value, label in question.choices.items()
    ]
    return f"{question.text} Answer with {' or '.join(answers) or f'{flag} YYYY-MM-DD'}."
