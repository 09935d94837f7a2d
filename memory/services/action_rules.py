"""List the policy's action rules with their usage, and replay past tool calls against a draft policy."""

from collections import Counter
from collections.abc import Iterator
from itertools import batched, chain, islice

from pydantic import BaseModel, Field

from memory.domain.actions.records import Proposal, RuleUsage
from memory.domain.actions.rule_checks import rebuild_tool_call
from memory.domain.actions.rule_evaluation import evaluate_rules, list_requirements
from memory.domain.approvals.records import Approval, ApprovalStatus
from memory.domain.policy import Policy, RuleDecision, parse_policy
from memory.domain.values import Value
from memory.services.approvals import ApprovalView, build_approval_views
from memory.services.caller import ADMINS, Caller
from memory.services.formatting import format_value
from memory.services.routes import route
from memory.services.schemas import InputSchema, OutputTime, Page, Paging, take_page, to_ms
from memory.services.tenants import MAX_POLICY_LENGTH
from memory.storage.reader import Reader

MAX_REPLAYED_ACTIONS = 1000
REPLAY_CHUNK_SIZE = 100


class RuleView(BaseModel):
    name: str
    when: str
    decision: RuleDecision
    quorum: int | None
    approvers: list[str]
    expires_seconds: float | None
    until: OutputTime | None
    active: bool
    hits: int = Field(description="The calls that a rule of this name has decided, or sent to a person.")
    errors: int = Field(description="The calls for which it could not be evaluated.")
    last_hit_at: OutputTime | None


class ReplayIn(InputSchema):
    toml: str = Field(max_length=MAX_POLICY_LENGTH, description="The whole draft policy.")


class ReplayedCall(BaseModel):
    approval: str
    at: OutputTime
    agent: str
    tool: str
    status: ApprovalStatus = Field(description="The call's status now.")
    before: RuleDecision
    after: RuleDecision
    rule: str | None
    error: str | None
    args_preview: str = Field(description="The start of the arguments, as JSON.")


class ReplayAnswer(BaseModel):
    count: int = Field(description=f"The tool calls among the latest {MAX_REPLAYED_ACTIONS:,} actions.")
    decisions: dict[RuleDecision, int]
    errors: dict[str, int] = Field(description="The ten commonest errors, each with its number of calls.")
    changed: list[ReplayedCall] = Field(description="The calls whose decision or approvers would differ, latest first.")


@route("GET /rules", tag="actions")
def list_rules(caller: Caller, query: Paging) -> Page[RuleView]:
    """List the policy's action rules. To change them, use `PUT /policy`."""
    reader = caller.create_reader()
    rules, cursor = take_page(enumerate(reader.policy.actions[query.cursor :], query.cursor + 1), query.limit)
    usages = {usage.name: usage for usage in reader.get_records(RuleUsage, [rule.name for rule in rules])}
    views = [
        RuleView(
            **rule.model_dump(exclude={"until"}),
            until=to_ms(rule.until) if rule.until else None,
            active=rule.is_active(reader.now),
            hits=(usage := usages.get(rule.name) or RuleUsage(rule.name)).hit_count,
            errors=usage.error_count,
            last_hit_at=usage.last_hit_at,
        )
        for rule in rules
    ]
    return Page(items=views, next=cursor)


@route("POST /rules/replay", tag="actions", kind="read")
def replay_tool_calls(caller: Caller, payload: ReplayIn) -> ReplayAnswer:
    """Evaluate a draft's rules for recent tool calls, each with the beliefs of its time. It changes nothing."""
    caller.require_role(ADMINS)
    results = list(_replay_calls(caller.create_reader(), parse_policy(payload.toml)))
    return ReplayAnswer(
        count=len(results),
        decisions=Counter(call.after for call, _ in results),
        errors=dict(Counter(call.error for call, _ in results if call.error).most_common(10)),
        changed=[call for call, is_changed in results if is_changed],
    )


def list_recent_actions(caller: Caller, cursor: int, limit: int) -> Page[ApprovalView]:
    reader = caller.create_reader()
    chunks = reader.scan_records(Approval, cursor, limit + 1, newest_first=True, kind="action")
    approvals = list(islice(chain.from_iterable(chunks), limit + 1))
    next_cursor = str(approvals[limit - 1].n) if approvals[limit:] else None
    return Page(items=build_approval_views(reader, approvals[:limit]), next=next_cursor)


def _replay_calls(reader: Reader, draft: Policy) -> Iterator[tuple[ReplayedCall, bool]]:
    """Yield each call's result, and whether it differs from the stored one."""
    chunks = reader.scan_records(Approval, 0, REPLAY_CHUNK_SIZE, newest_first=True, kind="action")
    for approvals in batched(
        islice(chain.from_iterable(chunks), MAX_REPLAYED_ACTIONS), REPLAY_CHUNK_SIZE, strict=False
    ):
        proposals = reader.get_records(Proposal, [approval.proposal or "" for approval in approvals])
        actions = reader.load_values([(proposal.seq, proposal.original_action_index) for proposal in proposals])
        for approval, proposal, action in zip(approvals, proposals, actions, strict=True):
            if proposal.is_tool_call:
                yield _replay_call(reader, draft, approval, proposal, action)


def _replay_call(
    reader: Reader, draft: Policy, approval: Approval, proposal: Proposal, action: Value
) -> tuple[ReplayedCall, bool]:
    call = rebuild_tool_call(reader, approval, proposal, action)
    verdict = evaluate_rules(Reader(reader.graph.name, approval.seq), draft, call, reader.now)
    before: RuleDecision = "ask" if not approval.is_automatic else "deny" if approval.status == "rejected" else "allow"
    old_terms, new_terms = (
        {(requirement.quorum, frozenset(requirement.approvers)) for requirement in requirements} - {(1, frozenset())}
        for requirements in (approval.requirements, list_requirements(draft, verdict.ask_rules))
    )
    result = ReplayedCall(
        approval=approval.id,
        at=approval.at,
        agent=call.agent,
        tool=call.tool,
        status=reader.get_approval_status(approval),
        before=before,
        after=verdict.decision,
        rule=next((rule.name for rule in verdict.rules), None),
        error=verdict.describe_failures(),
        args_preview=format_value(call.args, 200),
    )
    return result, (before, old_terms) != (verdict.decision, new_terms)
