"""Records of reports, facts and beliefs."""

from typing import Literal

from msgspec import field
from msgspec.structs import replace

from memory.domain.records import FrozenStruct, Record
from memory.domain.values import KEY_SEPARATOR, join_key

type Rank = tuple[int, int, int]
type LeaderHistory = tuple[tuple[int, str | None], ...]
"""(seq, fact id) pairs in order: the leader of a slot from each seq on, or None if it had none."""

Admission = Literal["admitted", "quarantined", "refused"]
RejectionReason = Literal[
    "unknown_predicate",
    "not_permitted",
    "invalid_value",
    "unknown_basis",
    "fenced",
    "low_trust",
    "paused",
    "hedged",
    "unverified_basis",
    "review",
]
Eligibility = Literal["revoked", "refused", "retracted", "rejected", "quarantined", "eligible"]
FactStatus = Literal["revoked", "refused", "retracted", "rejected", "quarantined", "active", "superseded"]
StatusChangeKind = Literal[
    "promoted",
    "rejected",
    "reopened",
    "revoked",
    "reinstated",
    "retracted",
    "unretracted",
    "stale",
    "fresh",
    "cited",
    "moved",
]
StoredChangeKind = Literal[StatusChangeKind, "archived"]

_ELIGIBILITY_BY_CHANGE_KIND: dict[str, Eligibility] = {
    "promoted": "eligible",
    "rejected": "rejected",
    "reopened": "quarantined",
}


class Receipt(Record, frozen=True):
    """The first response to a report. On the first report with an id, `reuse_count` counts the later ones.

    A `redacted` report cannot be compared with a resend, which counts as a duplicate so that the text is not restored.
    """

    writer: str
    report: str
    subject: str
    content_digest: str = field(name="content")
    seq: int
    at: int
    facts: tuple[tuple[str, FactStatus, RejectionReason | None], ...]
    reuse_index: int = field(name="reuse", default=0)
    reuse_count: int = field(name="reuses", default=0)
    clock_suspect: bool = False
    observed_at: int | None = None
    note: int | None = None
    redacted: bool = False

    @property
    def n(self) -> int:
        return self.seq

    @property
    def is_late(self) -> bool:
        return self.observed_at is not None and self.observed_at < self.at

    @property
    def key(self) -> str:
        return (
            join_key(self.writer, self.report, self.content_digest)
            if self.reuse_index
            else join_key(self.writer, self.report)
        )


RULE_CITATION = "rule"
"""Stands for all the tool calls that a rule allowed on a fact, so that the fact does not grow with each of them."""

OVERFLOW_CITATION = "overflow"
"""Stands for all the actions that are based on a fact after its first `MAX_LISTED_CITATIONS`."""

MAX_LISTED_CITATIONS = 8
"""Replay depends on this value, so it must not change."""


class StatusChange(FrozenStruct, frozen=True):
    """A change to a fact's status, in effect from `seq` until a later one undoes it.

    `by` is the actor, except that for "cited" it is the action's approval id, `RULE_CITATION` or `OVERFLOW_CITATION`,
    and for "moved" the new subject. `other_voters` are the people whose votes completed the quorum of a promotion,
    apart from `by`.

    An "archived" change stands for those in the `StalenessArchive` with the key `by`, and has the `seq` of the first.
    Its `level` is that archive's height in the tree, or 0 for the root.
    """

    seq: int
    kind: StoredChangeKind
    by: str | None = None
    reason: int | None = None
    time: int = 0
    other_voters: tuple[str, ...] = ()
    level: int = 0


type StatusHistory = tuple[StatusChange, ...]


class StalenessArchive(Record, frozen=True):
    """Old "stale" and "fresh" changes of one or more facts, or links to other archives, in order."""

    id: str
    changes: StatusHistory

    @property
    def key(self) -> str:
        return self.id


def build_slot_key(subject: str, predicate: str, member: str | None) -> str:
    """Return the key of a slot, the set of facts that compete for one belief.

    Each value of a many-valued predicate has a separate slot, with the value's key as `member`.
    """
    return (
        f"{subject}{KEY_SEPARATOR}{predicate}{KEY_SEPARATOR}{member}"
        if member
        else f"{subject}{KEY_SEPARATOR}{predicate}"
    )


class Fact(Record, frozen=True):
    """A stored claim; `n` numbers facts in order of arrival. Only `status_changes` is updated later.

    It ranks by `rank_time` if that is set, and otherwise by its effective time.
    """

    id: str
    n: int
    seq: int
    at: int
    report: str
    subject: str
    predicate: str
    value: str
    text: int
    writer: str
    source: str
    admission: Admission = "admitted"
    reason: RejectionReason | None = None
    observed_at: int | None = None
    many: bool = False
    hedged: bool = False
    epoch: int | None = None
    typed_by: str | None = None
    note: int | None = None
    cites: tuple[str, ...] = ()
    contradicts: str | None = None
    target: str | None = None
    status_changes: tuple[StatusChange, ...] = field(name="marks", default=())
    rank_time: int | None = None

    @property
    def key(self) -> str:
        return self.id

    @property
    def member(self) -> str | None:
        return self.value if self.many else None

    @property
    def canonical_subject(self) -> str:
        """`subject`, or the subject that it has been merged into."""
        subject = self.subject
        for change in self.status_changes:
            if change.kind == "moved" and change.by:
                subject = change.by
        return subject

    @property
    def slot(self) -> str:
        return build_slot_key(
            self.canonical_subject if self.status_changes else self.subject,
            self.predicate,
            self.value if self.many else None,
        )

    @property
    def dispute_key(self) -> str:
        return join_key(self.canonical_subject, self.predicate, self.value)

    @property
    def original(self) -> Fact:
        """The fact as it was first stored, without status changes."""
        return replace(self, status_changes=()) if self.status_changes else self

    @property
    def effective_at(self) -> int:
        return get_effective_time(self.observed_at, self.at)

    @property
    def source_names(self) -> set[str]:
        return {self.writer, self.source}

    @property
    def is_revoked(self) -> bool:
        return bool(self.status_changes) and self._is_in_effect("revoked", "reinstated")

    @property
    def is_stale(self) -> bool:
        return bool(self.status_changes) and self._is_in_effect("stale", "fresh")

    @property
    def is_cited(self) -> bool:
        """Whether an action, or another fact's staleness, depends on this one."""
        return bool(self.status_changes) and self._is_in_effect("cited")

    @property
    def may_outrank_later_facts(self) -> bool:
        """Whether it has ever been promoted, or ranks above its effective time."""
        is_rank_raised = self.rank_time is not None and self.rank_time > self.effective_at
        return is_rank_raised or (bool(self.status_changes) and self._is_in_effect("promoted"))

    @property
    def promotion(self) -> StatusChange | None:
        return decision if (decision := self.decision) and decision.kind == "promoted" else None

    @property
    def approved_by(self) -> list[str]:
        """Every voter of the promotion that is in effect, or an empty list."""
        if not (self.status_changes and (promotion := self.promotion)):
            return []
        return [*promotion.other_voters, promotion.by or ""]

    @property
    def was_quarantined(self) -> bool:
        """Whether it was quarantined on arrival or later."""
        return self.admission == "quarantined" or (bool(self.status_changes) and self._is_in_effect("reopened"))

    @property
    def needs_new_review(self) -> bool:
        """Whether a rule, and not a person's reversal, last returned it to quarantine."""
        change = self.find_last_change("promoted", "rejected", "reopened")
        return change is not None and change.by is None

    @property
    def decision(self) -> StatusChange | None:
        """A person's promotion or rejection, or None if there is none or it has been reversed."""
        change = self.find_last_change("promoted", "rejected", "reopened")
        return change if change and change.kind != "reopened" else None

    @property
    def revoked_seq(self) -> int | None:
        change = self.find_last_change("revoked", "reinstated")
        return change.seq if change and change.kind == "revoked" else None

    @property
    def dependent_approval_ids(self) -> list[str]:
        """The approval ids of the actions that are based on this fact, or the citations that stand for them."""
        return [change.by for change in self.status_changes if change.kind == "cited" and change.by]

    @property
    def has_max_citations(self) -> bool:
        return len(self.dependent_approval_ids) >= MAX_LISTED_CITATIONS

    @property
    def retracted_by(self) -> list[str]:
        """The authors whose retractions are in effect."""
        kind_by_author = {
            change.by: change.kind for change in self.status_changes if change.kind in ("retracted", "unretracted")
        }
        return [name for name, kind in kind_by_author.items() if name and kind == "retracted"]

    @property
    def eligibility(self) -> Eligibility:
        """The status without regard to the belief: "eligible" covers both "active" and "superseded"."""
        is_revoked = has_retraction = False
        eligibility: Eligibility = "eligible" if self.admission == "admitted" else self.admission
        for change in self.status_changes:
            if (kind := change.kind) in ("revoked", "reinstated"):
                is_revoked = kind == "revoked"
            elif kind == "retracted":
                has_retraction = True
            elif kind in _ELIGIBILITY_BY_CHANGE_KIND:
                eligibility = _ELIGIBILITY_BY_CHANGE_KIND[kind]
        if is_revoked:
            return "revoked"
        return "retracted" if has_retraction and self.retracted_by else eligibility

    @property
    def rank(self) -> Rank:
        if self.status_changes and (promotion := self.promotion):
            return promotion.time, promotion.seq, self.n
        return self.effective_at if self.rank_time is None else self.rank_time, self.seq, self.n

    @property
    def ranked_seq(self) -> int:
        """The seq at which the fact arrived or, if it is promoted, was promoted."""
        return self.rank[1]

    def get_status(self, belief: Belief | None) -> FactStatus:
        eligibility = self.eligibility
        if eligibility != "eligible":
            return eligibility
        return "active" if self.has_value_of(belief) else "superseded"

    def has_value_of(self, belief: Belief | None) -> bool:
        return belief is not None and belief.value == self.value

    def is_update_of(self, cited_fact: Fact) -> bool:
        """Return whether this fact competes with `cited_fact`, and so does not become stale by replacing it."""
        return (
            not self.many
            and self.predicate == cited_fact.predicate
            and self.canonical_subject == cited_fact.canonical_subject
        )

    def add_status_change(self, change: StatusChange) -> Fact:
        return replace(self, status_changes=(*self.status_changes, change))

    def as_of(self, seq: int) -> Fact:
        if not self.status_changes or self.status_changes[-1].seq <= seq:
            return self
        return replace(self, status_changes=tuple(change for change in self.status_changes if change.seq <= seq))

    def _is_in_effect(self, kind: StatusChangeKind, undone_by: StatusChangeKind | None = None) -> bool:
        for change in reversed(self.status_changes):
            if change.kind == kind:
                return True
            if change.kind == undone_by:
                break
        return False

    def find_last_change(self, *kinds: StoredChangeKind) -> StatusChange | None:
        for change in reversed(self.status_changes):
            if change.kind in kinds:
                return change
        return None


class Retraction(Record, frozen=True):
    """A retraction of `fact`. The record remains even while a revocation of its author suspends its effect."""

    fact: str
    by: str
    seq: int
    at: int
    reason: int

    @property
    def key(self) -> str:
        return join_key(self.fact, self.by)


def get_effective_time(observed_at: int | None, received_at: int) -> int:
    return received_at if observed_at is None else min(observed_at, received_at)


class Belief(Record, frozen=True):
    """A slot and its leader: the highest-ranking eligible `fact`, which has led from the seq `since`.

    The value has been unchanged from the seq `value_since`. `previous_leaders` has the latest earlier leaders, and
    `BeliefHistory` records have the rest. A change of leader can make other facts stale only with `has_cited_fact`.
    `is_corroborated` means that another writer also reported the value while it was believed.
    """

    subject: str
    predicate: str
    n: int
    member: str | None = None
    fact: str | None = None
    value: str | None = None
    writer: str | None = None
    rank: Rank | None = None
    since: int = 0
    value_since: int = 0
    previous_leaders: LeaderHistory = field(name="earlier", default=())
    is_corroborated: bool = field(name="seconded", default=False)
    has_multiple_facts: bool = field(name="shared", default=False)
    has_cited_fact: bool = field(name="cited", default=False)

    @property
    def key(self) -> str:
        return build_slot_key(self.subject, self.predicate, self.member)

    @property
    def dispute_key(self) -> str:
        return join_key(self.subject, self.predicate, self.value or "")

    def replace_leader(self, fact: Fact | None, since: int) -> Belief:
        if fact is None:
            return replace(self, fact=None, value=None, writer=None, rank=None, since=since)
        return replace(self, fact=fact.id, value=fact.value, writer=fact.writer, rank=fact.rank, since=since)


class BeliefHistory(Record, frozen=True):
    """A segment of a slot's leader history, ending at the seq `until` (exclusive)."""

    slot: str
    leaders: LeaderHistory = field(name="reigns")
    until: int

    @property
    def since(self) -> int:
        return self.leaders[0][0]

    @property
    def key(self) -> str:
        return join_key(self.slot, str(self.since))
