"""Convert a table's rows to the reports or teams of a plan, and name each row and cell that is left out."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from memory.domain.facts.report_payload import Claim, Report
from memory.domain.policy import WILDCARD, Policy
from memory.domain.transaction import CLOCK_TOLERANCE_MS
from memory.imports.cells import COORDINATE_LIMITS, ClaimColumnParser, infer_decimal_mark, validate_cell
from memory.imports.columns import ID_TARGET, OBSERVED_AT_TARGET, ROLE_TARGET, is_missing_value
from memory.imports.header_names import normalize_header
from memory.imports.plan import ImportPlan
from memory.imports.readers.document import Row
from memory.imports.row_ids import RowNamer, normalize_cell
from memory.imports.tables import Table, format_list
from memory.imports.times import TimeColumnParser
from memory.imports.totals import find_total_rows
from memory.services.formatting import format_value


class ParsedRow(NamedTuple):
    row: Row
    claims: list[Claim]
    cell_errors: list[str]


def add_teams(plan: ImportPlan, table: Table, namer: RowNamer, policy: Policy) -> None:
    roles = {normalize_header(role): role for role in policy.roles if role != WILDCARD}
    role_index = next((column.index for column in plan.columns if column.target == ROLE_TARGET), None)
    repeated_rows = []
    for row, name in _iterate_named_rows(plan, table, namer):
        text = "" if role_index is None else str(row.cells[role_index])
        role = roles.get(normalize_header(text), text) if text else next(iter(roles.values()), "team")
        if not (policy.get_role_policy(role) and role.isprintable() and len(role) <= 200):
            _omit_row(plan, row, f"“{format_value(text, 40)}” is not one of the roles: {', '.join(roles.values())}")
        elif name not in plan.teams:
            plan.teams[name] = role
        elif plan.teams[name] == role:
            repeated_rows.append(row)
        else:
            _omit_row(plan, row, f"it conflicts with an earlier row, which gives {name} the role {plan.teams[name]}")
    _note_repeats(plan, repeated_rows)


class SubjectRowParser:
    """Adds one report to `plan` for each subject and time in `table`."""

    def __init__(self, plan: ImportPlan, table: Table, policy: Policy, now: int) -> None:
        self.plan, self.table, self.now = plan, table, now
        claim_columns = [c for c in plan.columns if c.target not in (None, ID_TARGET, OBSERVED_AT_TARGET)]
        file_mark = "." if plan.document.is_comma_separated else infer_decimal_mark(claim_columns)
        self.claim_parsers = [ClaimColumnParser(column, file_mark, plan.options) for column in claim_columns]
        self.many_valued_targets = {column.target for column in claim_columns if column.rule.many}
        self.time_column = next((column for column in plan.columns if column.target == OBSERVED_AT_TARGET), None)
        time_name, time_texts = (self.time_column.name, self.time_column.values) if self.time_column else ("", [])
        self.time_parser = TimeColumnParser(time_name, time_texts, policy.time_zone, plan.options)
        plan.questions += [q for parser in self.claim_parsers for q in parser.questions] + self.time_parser.questions
        self.repeated_rows: list[Row] = []

    def add_reports(self, namer: RowNamer) -> None:
        rows_by_subject: dict[str, dict[int | None, list[ParsedRow]]] = defaultdict(lambda: defaultdict(list))
        for row, subject in _iterate_named_rows(self.plan, self.table, namer):
            parsed_row = self._parse_claims(row)
            rows_by_subject[subject][self._parse_observed_at(parsed_row)].append(parsed_row)
        for subject, rows_by_time in rows_by_subject.items():
            # In order of time, a subject's history raises the same alerts as the reports would have.
            for observed_at in sorted(rows_by_time, key=lambda time: (time is not None, time)):
                if (claims := self._merge_rows(subject, rows_by_time[observed_at])) is not None:
                    claims.sort(key=lambda claim: (claim.predicate, claim.value.key))
                    digest = Report("", subject, tuple(claims), observed_at=observed_at).compute_content_digest()
                    self.plan.rows.append(Report(digest, subject, tuple(claims), observed_at=observed_at))
        _note_repeats(self.plan, sorted(self.repeated_rows))

    def _parse_claims(self, row: Row) -> ParsedRow:
        claims: list[Claim] = []
        errors = []
        for parser in self.claim_parsers:
            if cell := row.cells[parser.column.index]:
                try:
                    claims += parser.parse_cell(cell)
                except ValueError as error:
                    errors.append(f"{parser.column.name}: {error}")
        if len(coordinates := [claim for claim in claims if claim.predicate in COORDINATE_LIMITS]) == 1:
            claims.remove(coordinates[0])
            errors.append(f"{coordinates[0].predicate}: the row has only this coordinate, so it gets no place")
        elif coordinates and not any(claim.value.data for claim in coordinates):
            claims = [claim for claim in claims if claim not in coordinates]
            errors.append("lat and lon: 0, 0 is what a device records without a fix, so the row gets no place")
        return ParsedRow(row, claims, errors)

    def _parse_observed_at(self, parsed_row: ParsedRow) -> int | None:
        """Return the row's time. If that is invalid, add the reason to the row's errors and return None."""
        if self.time_column is None or is_missing_value(cell := parsed_row.row.cells[self.time_column.index]):
            return None
        try:
            validate_cell(cell)
        except ValueError as error:
            reason = str(error)
        else:
            try:
                if (observed_at := self.time_parser.parse_time(str(cell))) <= self.now + CLOCK_TOLERANCE_MS:
                    return observed_at
                reason = f"“{cell}” is in the future"
            except ValueError as error:
                reason = f"“{format_value(str(cell), 40)}” {error}"
        parsed_row.cell_errors.append(f"{self.time_column.name}: {reason}, so the row is undated")
        return None

    def _merge_rows(self, subject: str, rows: list[ParsedRow]) -> list[Claim] | None:
        """Return the claims of `rows`, which share a subject and a time, or None if their values conflict."""
        if rows[1:] and (predicate := self._find_conflicting_predicate(rows)):
            locations = format_list((parsed_row.row.location for parsed_row in rows), len(rows))
            for parsed_row in rows:
                reason = f"it is in a conflict: {locations} give {subject} different values of {predicate}"
                _omit_row(
                    self.plan,
                    parsed_row.row,
                    f"{reason}, and no column mapped to {OBSERVED_AT_TARGET} tells them apart",
                )
            return None
        claims: dict[tuple[str, str], Claim] = {}
        for index, (row, row_claims, cell_errors) in enumerate(rows):
            if index and (column_name := self._find_conflicting_unused_column(rows[0].row, row)):
                _omit_row(
                    self.plan, row, f"it conflicts with {rows[0].row.location}: {subject} has another {column_name}"
                )
                continue
            claim_count = len(claims)
            claims |= {(claim.predicate, claim.value.key): claim for claim in row_claims}
            if index and len(claims) == claim_count and not cell_errors:
                self.repeated_rows.append(row)
            self.plan.omitted_cells += (f"{_capitalize(row.location)}, {error}." for error in cell_errors)
        return list(claims.values())

    def _find_conflicting_predicate(self, rows: list[ParsedRow]) -> str | None:
        keys_by_predicate: dict[str, str] = {}
        for claim in (claim for row in rows for claim in row.claims if claim.predicate not in self.many_valued_targets):
            if keys_by_predicate.setdefault(claim.predicate, claim.value.key) != claim.value.key:
                return claim.predicate
        return None

    def _find_conflicting_unused_column(self, first_row: Row, row: Row) -> str | None:
        for column in self.plan.columns:
            cells = first_row.cells[column.index], row.cells[column.index]
            if column.header and not column.target and all(cells) and len(set(map(normalize_cell, cells))) > 1:
                return column.name
        return None


def _iterate_named_rows(plan: ImportPlan, table: Table, namer: RowNamer) -> Iterator[tuple[Row, str]]:
    """Yield each row, with one cell per column, and its name. Omit those that are not rows of the table."""
    column_count = len(plan.columns)
    id_index = namer.id_column.index if namer.id_column else None
    total_rows = find_total_rows(table.rows, id_index) if table.header_row else ()
    review_index = next((column.index for column in plan.columns if column.header == "ReviewState"), None)
    for row in table.rows:
        cells = row.cells + [""] * (column_count - len(row.cells))
        if len(cells) > column_count and not plan.document.is_delimited:
            # A workbook's cells cannot shift, so the rest of the row is sound.
            plan.omitted_cells += (
                f"{_capitalize(row.location)}, column {number}: “{format_value(str(cell), 40)}” is under no header."
                for number, cell in enumerate(cells[column_count:], column_count + 1)
                if cell
            )
            if not any(cells := cells[:column_count]):
                continue
        try:
            if reason := table.misplaced_rows.get(row.number):
                raise ValueError(reason)
            if len(cells) > column_count:
                hint = ". A comma in a value needs quotation marks" * plan.document.is_comma_separated
                raise ValueError(
                    f"it has more cells than the header, such as “{format_value(str(cells[-1]), 40)}”{hint}"
                )
            if row.number in total_rows:
                raise ValueError("it is a total, which would be counted twice")
            if review_index is not None and cells[review_index] == "rejected":
                raise ValueError("its ReviewState is rejected")
            if table.header_row and namer.is_caption(row.cells):
                raise ValueError("it is a line of text, and no row of the table")
            name = namer.get_name(cells)
        except ValueError as error:
            _omit_row(plan, row, str(error))
        else:
            yield row._replace(cells=cells), name


def _omit_row(plan: ImportPlan, row: Row, reason: str) -> None:
    plan.omitted_rows.append(f"{_capitalize(row.location)}: {reason}.")


def _note_repeats(plan: ImportPlan, rows: list[Row]) -> None:
    if rows:
        plan.notes.append(f"Rows that only repeat another: {format_list((row.location for row in rows), len(rows))}.")


def _capitalize(location: str) -> str:
    """An OpenStreetMap id such as way/7 is a subject's name, and keeps its case."""
    return location if "/" in location else location.capitalize()
