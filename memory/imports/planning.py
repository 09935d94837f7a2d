"""Build the plan of an import from a file and the user's options."""

from collections import Counter

from django.utils.crypto import salted_hmac

from memory.accounts.models import Tenant
from memory.domain.errors import DomainError, PayloadTooLargeError
from memory.domain.policy import Policy
from memory.domain.sources.records import Source
from memory.domain.values import Value
from memory.imports import columns as column_mapping
from memory.imports import rows, tables
from memory.imports.columns import ID_TARGET, OBSERVED_AT_TARGET, PLACE_TARGET
from memory.imports.header_names import COORDINATE_TARGETS, normalize_header
from memory.imports.options import ImportOptions
from memory.imports.plan import ImportPlan
from memory.imports.readers import formats
from memory.imports.readers.document import Document, FileLimitError, UnreadableFileError
from memory.imports.row_ids import RowNamer
from memory.services.caller import ADMINS, COORDINATORS, Caller
from memory.services.formatting import format_value
from memory.services.overview import get_tenant_state

MAX_LISTED_COLUMNS_LENGTH = 1000


class RefusedFileError(DomainError):
    status = 422

    def __init__(self, detail: str) -> None:
        super().__init__("invalid", detail)


def validate_file_size(size: int) -> None:
    if size > formats.MAX_BYTES:
        raise PayloadTooLargeError("too_large", f"A file may have at most {formats.MAX_BYTES // 2**20} MB.")


def build_plan(caller: Caller, file_name: str, content: bytes, options: ImportOptions) -> ImportPlan:
    """Raise a DomainError if the file cannot be read. If it is read but not understood, the plan has a refusal."""
    caller.require_role(ADMINS if options.kind == "teams" else COORDINATORS)
    validate_file_size(len(content))
    policy = get_tenant_state(caller).policy
    known_headers = column_mapping.list_known_headers(policy, options.kind)
    try:
        document = formats.read_document(file_name, content, known_headers, options.encoding)
        kind = options.kind or ("map" if document.is_osm else "subjects")
        plan = ImportPlan(document, options, kind, omitted_rows=list(document.omissions), notes=list(document.notes))
        plan.warnings += document.warnings
        if kind == "map":
            _check_map(plan, document)
            return plan
        table = tables.find_table(document, known_headers, options)
    except UnreadableFileError as error:
        raise RefusedFileError(f"“{file_name}” {error}.") from None
    except FileLimitError as error:
        raise PayloadTooLargeError("too_large", str(error)) from None
    plan.header_row, plan.notes, plan.questions = table.header_row, plan.notes + table.notes, list(table.questions)
    plan.columns = column_mapping.map_columns(table, policy, kind, options)
    plan.refusal = _find_mapping_error(plan, table, policy)
    if plan.refusal is None:
        _add_rows(caller, plan, table)
    return plan


def _check_map(plan: ImportPlan, document: Document) -> None:
    if not document.shapes:
        plan.refusal = "It has no streets or outlines of buildings to draw."
    if document.is_osm and (building_count := len(document.sheets[""])):
        plan.notes.append(f"Its {building_count:,} buildings do not become subjects unless you import it as subjects.")


def _find_mapping_error(plan: ImportPlan, table: tables.Table, policy: Policy) -> str | None:
    """Return why the columns of `plan` cannot be imported as they are mapped, or None."""
    names = format_value(", ".join(column.name for column in plan.columns) or "none", MAX_LISTED_COLUMNS_LENGTH)
    if not table.rows:
        return (
            "It has no rows that can be read."
            if table.header_row is None
            else f"It has no rows under its header: {names}."
        )
    targets = [
        target
        for column in plan.columns
        if column.target and not column.rule.many
        for target in (("lat", "lon") if column.target == PLACE_TARGET else (column.target,))
    ]
    if repeated_target := next((target for target, count in Counter(targets).items() if count > 1), None):
        repeated_names = [column.name for column in plan.columns if column.target in (repeated_target, PLACE_TARGET)]
        return f"Several columns would be {repeated_target}: {', '.join(repeated_names)}. Use only one of them."
    id_column = next((column for column in plan.columns if column.target == ID_TARGET), None)
    if plan.kind == "teams":
        return None if id_column else f"No column has the teams' names. Its columns are: {names}."
    has_claims = any(c.values and c.target not in (None, ID_TARGET, OBSERVED_AT_TARGET) for c in plan.columns)
    known_headers = column_mapping.list_known_headers(policy, plan.kind)
    if id_column:
        is_understood = has_claims or id_column.is_explicit or normalize_header(id_column.header) in known_headers
    else:
        # Any text file looks like a table with one column.
        is_understood = has_claims and (len(plan.columns) > 1 or normalize_header(names) in known_headers)
    if is_understood:
        return None
    targets_text = ", ".join(name for name in column_mapping.list_targets(policy, plan.kind) if name != PLACE_TARGET)
    return f"No column with values matches any of: {targets_text}. Its columns are: {names}."


def _add_rows(caller: Caller, plan: ImportPlan, table: tables.Table) -> None:
    reader = caller.create_reader()
    if plan.kind == "teams":
        namer = RowNamer(plan, table, (agent.name for agent in reader.list_agents()))
        rows.add_teams(plan, table, namer, reader.policy)
    else:
        namer = RowNamer(plan, table, set(reader.list_subject_names()) - set(reader.list_withdrawn_subject_names()))
        rows.SubjectRowParser(plan, table, reader.policy, reader.now).add_reports(namer)
        _describe_inferred_columns(plan)
        plan.source = _get_source_name(caller, plan)
        if (source := reader.get_record(Source, plan.source)) and source.revocation:
            plan.refusal = (
                f"These rows were imported as {plan.source}, which is revoked. Reinstate it to get them back."
            )
    # One answer settles every question about the same option.
    plan.questions = list({q.option: q for q in reversed(plan.questions + namer.list_questions())}.values())[::-1]
    if not (plan.rows or plan.teams):
        plan.refusal = "None of its rows can be imported."


def _describe_inferred_columns(plan: ImportPlan) -> None:
    id_column = next((column for column in plan.columns if column.target == ID_TARGET), None)
    if id_column is None:
        plan.warnings.append(
            "No column is the id, so each subject is named after its row's content. "
            "A row that changes in a later file becomes a second subject."
        )
    elif normalize_header(id_column.header) in column_mapping.ROW_NUMBER_HEADERS:
        plan.warnings.append(
            f"Subjects are named by “{id_column.name}”, which numbers the rows of one file. "
            "Another file's rows would overwrite them."
        )
    elif normalize_header(id_column.header) != ID_TARGET:
        plan.notes.append(f"Subjects are named by the column “{id_column.name}”.")
    for column in plan.columns:
        if texts := [text for text in column.value_mapping if not (column.target and text in column.values)]:
            plan.warnings.append(f"Nothing is replaced for “{texts[0]}”: {column.name} is unused or does not have it.")
    place_columns = [column for column in plan.columns if column.target in ("lat", "lon", PLACE_TARGET)]
    if any(normalize_header(column.header) not in COORDINATE_TARGETS for column in place_columns):
        plan.notes.append(f"Subjects are placed by: {', '.join(column.name for column in place_columns)}.")


def _get_source_name(caller: Caller, plan: ImportPlan) -> str:
    """Derive the source name from a digest of the rows, so that the file format does not affect it.

    The digest is keyed, so that it cannot confirm a guess at a redacted value. Sources imported by version 0.1.0 have
    an unkeyed digest.
    """
    content = Value.from_data([plan.options.overwrite, *sorted(row.id for row in plan.rows)]).key
    if caller.create_reader().get_record(Source, unkeyed_name := f"import-{content[:10]}"):
        return unkeyed_name
    key = Tenant.objects.get(slug=caller.tenant).digest_key
    return f"import-{salted_hmac('import', content, key, algorithm='sha256').hexdigest()[:10]}"
