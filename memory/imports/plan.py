"""What an import would do. The preview and the import use the same plan."""

from dataclasses import dataclass, field

from memory.domain.facts.report_payload import Report
from memory.imports.columns import ColumnMapping
from memory.imports.options import ImportKind, ImportOptions, Question
from memory.imports.readers.document import Document


@dataclass
class ImportPlan:
    """The reports or teams that an import would add.

    `omitted_rows` and `omitted_cells` give the location and reason of everything that it leaves out. It cannot run
    while it has a `refusal` or `questions`.
    """

    document: Document
    options: ImportOptions
    kind: ImportKind
    header_row: int | None = None
    columns: list[ColumnMapping] = field(default_factory=list)
    rows: list[Report] = field(default_factory=list)
    teams: dict[str, str] = field(default_factory=dict)
    source: str = ""
    omitted_rows: list[str] = field(default_factory=list)
    omitted_cells: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    questions: list[Question] = field(default_factory=list)
    refusal: str | None = None

    @property
    def omissions(self) -> list[str]:
        return self.omitted_rows + self.omitted_cells

    @property
    def omission_summary(self) -> str:
        counts = {"row": len(self.omitted_rows), "cell": len(self.omitted_cells)}
        parts = [_format_count(count, unit) for unit, count in counts.items() if count]
        return f"Left out: {' and '.join(parts)}." if parts else ""

    @property
    def unused_columns(self) -> list[str]:
        return [column.name for column in self.columns if not column.target and (column.header or column.values)]

    @property
    def is_runnable(self) -> bool:
        return not (self.refusal or self.questions)

    @property
    def encoding_warnings(self) -> list[str]:
        """These quote the file, so they are not stored with a result, where redaction would not reach them."""
        samples = ", ".join(f"“{word}”" for word in self.document.encoding_samples)
        is_guessed = samples and not self.options.encoding
        return [f"Check these words: {samples}. If they are wrong, name the file's encoding."] if is_guessed else []

    def describe_contents(self) -> str:
        """Return a phrase such as "3 rows of 2 subjects"."""
        if self.kind == "map":
            return _format_count(len(self.document.shapes), "shape")
        if self.kind == "teams":
            return _format_count(len(self.teams), "team")
        subject_count = len({row.subject for row in self.rows})
        subjects = _format_count(subject_count, "subject")
        return subjects if subject_count == len(self.rows) else f"{_format_count(len(self.rows), 'row')} of {subjects}"

    def list_remarks(self) -> list[str]:
        """Return what a result says about how the file was read."""
        unused = [f"Unused columns: {', '.join(self.unused_columns)}."] * bool(self.unused_columns and not self.refusal)
        return [*self.notes, *unused, *self.warnings]


def _format_count(count: int, unit: str) -> str:
    return f"{count:,} {unit}{'s' * (count != 1)}"
