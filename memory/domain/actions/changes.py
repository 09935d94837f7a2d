"""Changes to a proposed action: proposal, edit, execution and outcome."""

from msgspec.structs import replace

from memory.domain.actions.records import ActionResult, Execution, Outcome, Proposal, ProposedClaim, RuleUsage
from memory.domain.approvals.records import Approval, Closure, Requirement
from memory.domain.events import (
    Change,
    Event,
    TextIndex,
    create_unlisted_subject,
    get_or_create_record,
)
from memory.domain.facts.changes import mark_cited
from memory.domain.facts.records import OVERFLOW_CITATION, RULE_CITATION, Belief, Fact, StatusChange
from memory.domain.leases.records import Subject
from memory.domain.policy import RuleDecision
from memory.domain.snapshot import Snapshot
from memory.domain.sources.records import Source
from memory.domain.values import compute_digest, encode_canonical_json


class ActionProposed(Change, frozen=True, tag="action.proposed"):
    """`rule_basis` are the facts that action rules read. `is_subject_implied` if a tool call named no subject.

    With `limits_citations`, a basis fact that has its maximum of citations gets `OVERFLOW_CITATION` instead of another.
    """

    id: str
    proposer: str
    subject: str
    approval: str
    action: TextIndex
    based_on: tuple[str, ...] = ()
    claims: tuple[ProposedClaim, ...] = ()
    retracts: tuple[str, ...] = ()
    executor: str | None = None
    is_tool_call: bool = False
    is_subject_implied: bool = False
    rule_basis: tuple[str, ...] = ()
    limits_citations: bool = False

    def apply(self, snapshot: Snapshot, event: Event) -> None:
        if self.is_tool_call:
            create_unlisted_subject(snapshot, self.subject)
        else:
            get_or_create_record(snapshot, Subject, self.subject)
        basis = tuple(dict.fromkeys(self.based_on + self.rule_basis))
        snapshot.create_record(
            Proposal(
                proposer=self.proposer,
                request_id=self.id,
                content_digest=self.compute_content_digest([text.key for text in event.texts]),
                approval=self.approval,
                seq=event.seq,
                original_action_index=self.action,
                action=(event.seq, self.action),
                action_key=event.texts[self.action].key,
                based_on=basis,
                claims=self.claims,
                retracts=self.retracts,
                executor=self.executor,
                is_tool_call=self.is_tool_call,
                is_subject_implied=self.is_subject_implied,
            )
        )
        # `RulesEvaluated` marks the basis of a tool call.
        if not self.is_tool_call:
            _cite_basis(snapshot, event, basis, self.approval, is_limited=self.limits_citations)

    def compute_content_digest(self, text_keys: list[str]) -> str:
        """Return a digest of the proposal's content, for detecting a resend."""
        values = [text_keys[index] for index in (self.action, *(claim.value for claim in self.claims))]
        content: list[object] = [self.subject, self.based_on, self.claims, self.retracts, values]
        if self.executor:
            content += [self.executor, self.is_tool_call, self.is_subject_implied]
        return compute_digest(encode_canonical_json(content).decode())


class RulesEvaluated(Change, frozen=True, tag="action.rules_evaluated"):
    """The `decision` of the policy that was set at `policy_seq` on a tool call. Allow and deny close its approval.

    `limits_citations` is as in `ActionProposed`.
    """

    approval: str
    decision: RuleDecision
    policy_seq: int
    rules: tuple[str, ...] = ()
    requirements: tuple[Requirement, ...] = ()
    failed_rules: tuple[str, ...] = ()
    error: TextIndex | None = None
    limits_citations: bool = False

    def apply(self, snapshot: Snapshot, event: Event) -> None:
        approval, proposal = _require_approval_and_proposal(snapshot, self.approval)
        approval = replace(approval, rules=self.rules, failed_rules=self.failed_rules, requirements=self.requirements)
        if self.decision != "ask":
            status = "approved" if self.decision == "allow" else "rejected"
            closure = Closure(event.seq, event.at)
            approval = replace(approval, status=status, closure=closure, expires_at=None, is_automatic=True)
        snapshot.update_record(approval)
        if self.decision != "deny":
            citation = RULE_CITATION if self.decision == "allow" else self.approval
            _cite_basis(snapshot, event, proposal.based_on, citation, is_limited=self.limits_citations)
        agent = snapshot.require_record(Source, proposal.proposer)
        snapshot.update_record(replace(agent, last_contact_at=max(agent.last_contact_at or 0, event.at)))
        snapshot.update_record(replace(proposal, policy_seq=self.policy_seq, rule_error=self.error))
        for name in (*self.rules, *self.failed_rules):
            usage = snapshot.get_record(RuleUsage, name) or RuleUsage(name)
            snapshot.upsert_record(
                replace(usage, hit_count=usage.hit_count + 1, last_hit_at=event.at)
                if name in self.rules
                else replace(usage, error_count=usage.error_count + 1)
            )


class ActionEdited(Change, frozen=True, tag="action.edited"):
    """A reviewer's edit. `claims` and `retracts` replace those of the proposal, unless `claims` is None."""

    approval: str
    action: TextIndex
    reason: TextIndex | None = None
    claims: tuple[ProposedClaim, ...] | None = None
    retracts: tuple[str, ...] | None = None

    def apply(self, snapshot: Snapshot, event: Event) -> None:
        approval, proposal = _require_approval_and_proposal(snapshot, self.approval)
        editors = tuple(dict.fromkeys((*proposal.editors, event.actor.name)))
        action_key = event.texts[self.action].key
        if self.claims is not None:
            proposal = replace(proposal, claims=self.claims, claims_seq=event.seq, retracts=self.retracts or ())
        snapshot.update_record(
            replace(proposal, action=(event.seq, self.action), action_key=action_key, editors=editors)
        )
        snapshot.update_record(replace(approval, votes=()))


class ActionExecuted(Change, frozen=True, tag="action.executed"):
    """The execution of an approved action. `facts` are the ids of the facts that its claims become.

    `subject` and `epoch` are the lease's canonical ones, even if the executor used an alias. A tool call has no
    lease, and the epoch 0. If a rule allowed it, nobody is alerted when `due` passes.
    """

    approval: str
    id: str
    subject: str
    epoch: int
    due: int
    facts: tuple[str, ...] = ()

    def apply(self, snapshot: Snapshot, event: Event) -> None:
        approval, proposal = _require_approval_and_proposal(snapshot, self.approval)
        execution = Execution(
            event.actor.name, self.id, self.subject, self.epoch, event.seq, event.at, self.due, self.facts
        )
        snapshot.update_record(replace(proposal, execution=execution))
        snapshot.update_record(replace(approval, status="executed", due=None if approval.is_automatic else self.due))


class ExecutionRefused(Change, frozen=True, tag="action.execution_refused"):
    approval: str
    id: str
    epoch: int
    action: TextIndex
    code: str


class OutcomeRecorded(Change, frozen=True, tag="action.outcome"):
    approval: str
    result: ActionResult
    note: TextIndex | None = None

    def apply(self, snapshot: Snapshot, event: Event) -> None:
        approval, proposal = _require_approval_and_proposal(snapshot, self.approval)
        snapshot.update_record(
            replace(proposal, outcome=Outcome(self.result, event.actor.name, event.seq, event.at, self.note))
        )
        snapshot.update_record(replace(approval, due=None))


def _cite_basis(snapshot: Snapshot, event: Event, basis: tuple[str, ...], citation: str, *, is_limited: bool) -> None:
    facts = snapshot.get_records(Fact, basis)
    snapshot.prefetch_records((Belief, fact.slot) for fact in facts)
    for fact in facts:
        fact_citation = OVERFLOW_CITATION if is_limited and fact.has_max_citations else citation
        if fact_citation not in fact.dependent_approval_ids:
            mark_cited(snapshot, [fact], StatusChange(event.seq, "cited", fact_citation))


def _require_approval_and_proposal(snapshot: Snapshot, approval_id: str) -> tuple[Approval, Proposal]:
    approval = snapshot.require_record(Approval, approval_id)
    return approval, snapshot.require_record(Proposal, approval.proposal or "")
