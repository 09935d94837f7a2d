"""Records of proposed actions, their executions and their outcomes."""

from typing import Literal

from msgspec import field

from memory.domain.records import FrozenStruct, Record, TextRef
from memory.domain.values import join_key

ActionResult = Literal["succeeded", "failed", "unknown"]


class ProposedClaim(FrozenStruct, frozen=True):
    """`value` is an index into the texts of the event that proposed or last edited the claims."""

    subject: str
    predicate: str
    value: int
    hedged: bool = False
    derived_from: tuple[str, ...] = ()


class Execution(FrozenStruct, frozen=True):
    """The execution of an action. Its outcome becomes `unknown` if none is reported by the time `due`."""

    by: str
    id: str
    subject: str
    epoch: int
    seq: int
    at: int
    due: int
    facts: tuple[str, ...] = ()


class Outcome(FrozenStruct, frozen=True):
    result: ActionResult
    by: str
    seq: int
    at: int
    note: int | None = None


class Proposal(Record, frozen=True):
    """A proposed action. `action` and `action_key` refer to its current text, which a reviewer may have edited.

    `original_action_index` is the index of the proposed text in the event `seq`. If `executor` is set, no other agent
    may execute it. For a tool call, `policy_seq` is the event that set the policy whose rules were evaluated, and
    `rule_error` is the index of their errors' description.
    """

    proposer: str
    request_id: str = field(name="request")
    content_digest: str = field(name="content")
    approval: str
    seq: int
    original_action_index: int = field(name="proposed")
    action: TextRef
    action_key: str
    based_on: tuple[str, ...] = ()
    claims: tuple[ProposedClaim, ...] = ()
    retracts: tuple[str, ...] = ()
    editors: tuple[str, ...] = ()
    execution: Execution | None = None
    outcome: Outcome | None = None
    claims_seq: int | None = None
    executor: str | None = None
    is_tool_call: bool = False
    is_subject_implied: bool = False
    policy_seq: int | None = None
    rule_error: int | None = None

    @property
    def claim_refs(self) -> list[TextRef]:
        return [(self.claims_seq or self.seq, claim.value) for claim in self.claims]

    @property
    def key(self) -> str:
        return join_key(self.proposer, self.request_id)


class RuleUsage(Record, frozen=True):
    """How many tool calls the action rule `name` has decided or sent to a person, and how many gave it an error."""

    name: str
    hit_count: int = 0
    error_count: int = 0
    last_hit_at: int | None = None

    @property
    def key(self) -> str:
        return self.name
