"""Records of approvals, and of the votes and decisions on them."""

from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import Literal

from msgspec import field

from memory.domain.policy import ApprovalKind
from memory.domain.records import FrozenStruct, Record, TextRef
from memory.domain.reserved_names import PLAYBOOK_PREDICATE
from memory.domain.values import compute_digest, join_key

DEFAULT_APPROVED_ACTION_MS = 15 * 60_000
"""How long an approved action may be executed if the policy sets no `expires_seconds`."""

ApprovalStatus = Literal["pending", "approved", "rejected", "void", "expired", "executed"]
VoidCause = Literal[
    "contact",
    "lease_ended",
    "believed",
    "no_evidence",
    "basis",
    "revoked",
    "withdrawn",
    "redacted",
    "merged",
    "merged_elsewhere",
    "asked",
    "restored",
    "cancelled",
    "denied",
]


class Dispute(Record, frozen=True):
    """The pending `approval` for one value of a subject's predicate, or for one merge.

    `rejected_sources` are the sources whose facts with that value a person has rejected.
    """

    dispute_key: str = field(name="about")
    approval: str | None = None
    rejected_sources: tuple[str, ...] = field(name="rejected_from", default=())

    @property
    def key(self) -> str:
        return self.dispute_key


def build_merge_key(first: str, second: str) -> str:
    """Return the dispute key for merging two subjects, which is the same in either order."""
    return join_key("", *sorted((first, second)))


class Vote(FrozenStruct, frozen=True):
    by: str
    version: int
    assign_to: str | None = None


class Requirement(FrozenStruct, frozen=True):
    """The votes that the action rule `rule` needs. With no `approvers`, any coordinator's vote counts."""

    rule: str
    quorum: int
    approvers: tuple[str, ...] = ()

    def accepts_voter(self, person: str) -> bool:
        return not self.approvers or person in self.approvers

    def is_met(self, voters: Collection[str]) -> bool:
        return sum(map(self.accepts_voter, voters)) >= self.quorum


def count_required_people(requirements: Sequence[Requirement]) -> int:
    """Return a lower bound on the people who must vote. It is 1 only if one person can meet all `requirements`."""
    approver_sets = [set(requirement.approvers) for requirement in requirements if requirement.approvers]
    has_common_approver = not approver_sets or set.intersection(*approver_sets)
    return max([1 if has_common_approver else 2, *(requirement.quorum for requirement in requirements)])


class Review(FrozenStruct, frozen=True):
    """A vote or an edit under a quorum. It remains after the vote has stopped counting."""

    by: str
    decision: Literal["approve", "edit"]
    at: int
    assign_to: str | None = None
    reason: TextRef | None = None


class Closure(FrozenStruct, frozen=True):
    """When, by whom and why an approval or alert was closed. `text` is an index into the texts of the event `seq`."""

    seq: int
    at: int
    by: str | None = None
    text: int | None = None
    version: int | None = None


class DecisionIndexEntry(Record, frozen=True):
    """An index entry for listing people's decisions on approvals and alerts in order. `item` is the id of either."""

    n: int
    item: str
    is_reversal: bool = False

    @property
    def key(self) -> str:
        return str(self.n)


class Approval(Record, frozen=True):
    """A request for a human decision. `requester` is the actor that caused it, and `opened_by` is set for a person.

    An approved action can still be voided or expire, and then keeps the `closure` that approved it. Once it is
    executed, `due` is the deadline for its outcome. `void_seq` is the event at which its basis failed.

    For a tool call, `rules` are the matching action rules, and `failed_rules` those that had an error. With
    `is_automatic`, the first of `rules` decided it.
    """

    id: str
    n: int
    kind: ApprovalKind
    subject: str
    seq: int
    at: int
    quorum: int = 1
    expires_at: int | None = None
    opened_by: str | None = None
    text: int | None = None
    holder: str | None = None
    epoch: int | None = None
    predicate: str | None = None
    slot: str | None = None
    dispute: str | None = None
    evidence_count: int = field(name="evidence", default=0)
    votes: tuple[Vote, ...] = ()
    status: ApprovalStatus = "pending"
    void_cause: VoidCause | None = None
    assigned_to: str | None = None
    closure: Closure | None = None
    requester: str | None = field(name="asker", default=None)
    suggested: str | None = None
    alias: str | None = None
    proposal: str | None = None
    due: int | None = None
    reversal: Closure | None = None
    reviews: tuple[Review, ...] = ()
    void_seq: int | None = None
    rules: tuple[str, ...] = ()
    failed_rules: tuple[str, ...] = ()
    requirements: tuple[Requirement, ...] = ()
    is_automatic: bool = False

    @property
    def key(self) -> str:
        return self.id

    @property
    def card_id(self) -> str:
        if self.kind in ("action", "merge") or self.is_about_playbook:
            return compute_digest(self.id)
        return compute_card_id(self.subject, "team" if self.kind == "reassign" else "reports")

    @property
    def is_about_playbook(self) -> bool:
        return self.predicate == PLAYBOOK_PREDICATE

    @property
    def is_live(self) -> bool:
        """Whether it can still be decided or, for an approved action, executed."""
        return self.status == "pending" or (self.status == "approved" and self.kind == "action")

    @property
    def deadline(self) -> int | None:
        return self.expires_at if self.is_live else self.due

    @property
    def irreversibility_reason(self) -> str | None:
        """The reason why the decision cannot be reversed, or None if it can."""
        if self.reversal:
            return f"{self.reversal.by} has already reversed this."
        if self.status == "executed":
            return "It has been executed, and that cannot be taken back here."
        if self.status == "rejected" and self.kind != "promote":
            return "A rejection changed nothing. Ask again instead."
        return None if self.status in ("approved", "rejected") else f"It is {self.status}, so no decision stands."

    @property
    def expiry(self) -> int | None:
        """`expires_at`, or the default for an approved action that was stored without one."""
        if self.expires_at is None and self.is_live and self.closure:
            return self.closure.at + DEFAULT_APPROVED_ACTION_MS
        return self.expires_at

    @property
    def approvers(self) -> list[str]:
        """The only people whose votes count, or an empty list if every coordinator's may."""
        if not all(requirement.approvers for requirement in self.requirements):
            return []
        return list(dict.fromkeys(name for requirement in self.requirements for name in requirement.approvers))

    def has_quorum(self, voters: Collection[str]) -> bool:
        return len(voters) >= self.quorum and all(requirement.is_met(voters) for requirement in self.requirements)

    def get_status_at(self, now: int) -> ApprovalStatus:
        is_overdue = self.is_live and (expiry := self.expiry) is not None and expiry <= now
        return "expired" if is_overdue else self.status


@lru_cache(maxsize=20_000)
def compute_card_id(subject: str | None, category: Literal["team", "reports"]) -> str:
    """Return the id of an inbox card. A subject has one card for items about its reports, and one for its team."""
    return compute_digest(join_key(subject or "", category))
