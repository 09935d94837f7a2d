"""A report and its claims as the writer submitted them."""

from typing import Literal

from msgspec import Struct

from memory.domain.values import Value, compute_digest, encode_canonical_json

type UndatedRank = Literal["below_dated", "above_belief"]


class Claim(Struct, frozen=True):
    predicate: str
    value: Value
    hedged: bool = False
    derived_from: tuple[str, ...] = ()


class Report(Struct, frozen=True):
    """A submitted report. With `deduplicate_by_id`, a later one with the same id is a duplicate whatever its content.

    `undated_rank` is set only on an imported row that has no `observed_at`.
    """

    id: str
    subject: str
    claims: tuple[Claim, ...] = ()
    epoch: int | None = None
    source: str | None = None
    observed_at: int | None = None
    note: Value | None = None
    on_behalf_of: str | None = None
    deduplicate_by_id: bool = False
    undated_rank: UndatedRank | None = None

    def compute_content_digest(self) -> str:
        """Return a digest for detecting a resend. It excludes `on_behalf_of`, so a relayed copy matches too."""
        claims = [(claim.predicate, claim.value.key, claim.hedged, claim.derived_from) for claim in self.claims]
        note_key = self.note and self.note.key
        return compute_digest(
            encode_canonical_json([self.subject, claims, self.epoch, self.source, self.observed_at, note_key]).decode()
        )


def build_row_id(subject: str, observed_at: int | None = None) -> str:
    """Return the report id of an imported row. An import has one row for each subject and time."""
    return compute_digest(subject) + ("" if observed_at is None else f"@{observed_at}")
