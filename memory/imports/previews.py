"""The preview of an import: the part of its plan that the page shows. The worker builds it."""

from msgspec import Struct

from memory.domain.policy import Policy
from memory.imports.columns import ColumnMapping, list_targets
from memory.imports.options import ImportKind, Question
from memory.imports.plan import ImportPlan
from memory.services.formatting import format_value
from memory.services.imports import RowChanges

PREVIEW_ROW_COUNT = 8
MAX_SHOWN_OMISSIONS = 200
MAX_SHOWN_OUTRANKED = 8


class ColumnPreview(Struct):
    index: int
    name: str
    sample: str
    target: str | None
    is_explicit: bool
    choices: list[str]
    value_mapping: list[tuple[str, str]]


class RowPreview(Struct):
    """`claims` are pairs of a predicate and a formatted value."""

    name: str
    observed_at: int | None
    claims: list[tuple[str, str]]


class Preview(Struct):
    """`omissions`, `outranked` and `rows` hold only the first items. An unreadable file has only a `refusal`."""

    refusal: str | None = None
    questions: list[Question] = []
    kind: ImportKind | None = None
    sheets: list[str] = []
    header_row: int | None = None
    contents: str = ""
    notes: list[str] = []
    warnings: list[str] = []
    omission_summary: str = ""
    omissions: list[str] = []
    omission_count: int = 0
    outranked: list[str] = []
    outranked_count: int = 0
    unchanged_count: int = 0
    columns: list[ColumnPreview] = []
    targets: list[str] = []
    rows: list[RowPreview] = []
    row_count: int = 0

    @property
    def is_runnable(self) -> bool:
        return not (self.refusal or self.questions)


def build_preview(plan: ImportPlan, changes: RowChanges, policy: Policy) -> Preview:
    omissions = plan.omissions
    return Preview(
        refusal=plan.refusal,
        questions=plan.questions,
        kind=plan.kind,
        sheets=list(filter(None, plan.document.sheets)),
        header_row=plan.header_row,
        contents=plan.describe_contents(),
        notes=plan.notes,
        warnings=plan.encoding_warnings + plan.warnings,
        omission_summary=plan.omission_summary,
        omissions=omissions[:MAX_SHOWN_OMISSIONS],
        omission_count=len(omissions),
        outranked=changes.outranked[:MAX_SHOWN_OUTRANKED],
        outranked_count=len(changes.outranked),
        unchanged_count=len(plan.rows) - len(changes.rows),
        columns=list(map(_build_column_preview, plan.columns)),
        targets=list(dict.fromkeys([*list_targets(policy, plan.kind), *(c.target for c in plan.columns if c.target)])),
        rows=list_row_previews(plan, PREVIEW_ROW_COUNT),
        row_count=len(plan.rows) or len(plan.teams),
    )


def list_row_previews(plan: ImportPlan, row_count: int) -> list[RowPreview]:
    teams = [RowPreview(name, None, [("role", role)]) for name, role in list(plan.teams.items())[:row_count]]
    return teams or [
        RowPreview(row.subject, row.observed_at, [(c.predicate, format_value(c.value.data, 60)) for c in row.claims])
        for row in plan.rows[:row_count]
    ]


def _build_column_preview(column: ColumnMapping) -> ColumnPreview:
    return ColumnPreview(
        column.index,
        str(column.name),
        ", ".join(format_value(str(cell), 40) for cell in column.values[:3]),
        column.target,
        column.is_explicit,
        list(column.rule.choices),
        list(column.value_mapping.items()),
    )
