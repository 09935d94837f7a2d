"""Tool calls: proposals that the policy's rules may decide, and that their proposer executes without a lease."""

from collections.abc import Iterator
from typing import NamedTuple

from memory.domain.actions import execution, proposals, rule_checks
from memory.domain.actions.changes import RulesEvaluated
from memory.domain.actions.records import Proposal
from memory.domain.actions.rule_evaluation import ToolCall, Verdict, evaluate_rules, list_requirements
from memory.domain.approvals import requests as approval_requests
from memory.domain.approvals.records import Approval, count_required_people
from memory.domain.leases import timeouts as lease_timeouts
from memory.domain.leases.records import Subject
from memory.domain.policy import Policy
from memory.domain.records import PolicyRecord
from memory.domain.snapshot import RecordRef
from memory.domain.sources.records import Source
from memory.domain.sources.rules import require_active_source, resolve_acting_agent
from memory.domain.transaction import Transaction
from memory.domain.values import Value, join_key


class ToolCallState(NamedTuple):
    """`action` is set if the call is allowed, and `is_duplicate` if it had been allowed before."""

    approval: Approval
    proposal: Proposal
    action: Value | None = None
    is_duplicate: bool = False


def request_tool_call(transaction: Transaction, request: proposals.ProposalRequest) -> ToolCallState:
    """Propose the call or, if it has been proposed, read its status. If it is approved, consume the approval."""
    snapshot = transaction.snapshot
    agent = require_active_source(resolve_acting_agent(transaction, None, ""))
    if existing := proposals.find_duplicate(snapshot, agent.name, request):
        return _continue_tool_call(transaction, snapshot.require_record(Approval, existing.approval), existing)
    proposals.validate_basis(snapshot, request)
    call = ToolCall(request.action, agent.name, agent.role or "", "" if request.is_subject_implied else request.subject)
    verdict = evaluate_rules(snapshot, snapshot.policy, call, transaction.now)
    approval = _record_verdict(transaction, agent.name, request, verdict)
    if verdict.decision == "allow":
        execution.record_execution(transaction, approval, request.id)
    approval, proposal = execution.require_action(snapshot, approval.id)
    return ToolCallState(approval, proposal, request.action if verdict.decision == "allow" else None)


def list_prefetch_refs(policy: Policy, agent: str, request: proposals.ProposalRequest) -> Iterator[RecordRef]:
    """Yield the records that `request_tool_call` is likely to read."""
    yield from ((Proposal, join_key(agent, request.id)), (Source, agent), (Subject, request.subject))


def _record_verdict(
    transaction: Transaction, agent: str, request: proposals.ProposalRequest, verdict: Verdict
) -> Approval:
    policy = transaction.snapshot.policy
    requirements = list_requirements(policy, verdict.ask_rules)
    default_expiry = policy.get_approval_policy("action").expires_seconds
    expiries = filter(None, (rule.expires_seconds or default_expiry for rule in verdict.ask_rules))
    terms = approval_requests.ApprovalTerms(count_required_people(requirements), min(expiries, default=None))
    approval = proposals.record_proposal(transaction, agent, request, verdict.basis, terms if requirements else None)
    transaction.record_change(
        RulesEvaluated(
            approval.id,
            verdict.decision,
            transaction.snapshot.require_record(PolicyRecord).seqs[-1],
            tuple(rule.name for rule in verdict.rules),
            requirements,
            tuple(failure.rule.name for failure in verdict.failures),
            transaction.store_optional_text(verdict.describe_failures()),
            limits_citations=verdict.decision == "ask"
            and proposals.needs_citation_limit(transaction.snapshot, request.based_on + verdict.basis),
        )
    )
    return approval


def _continue_tool_call(transaction: Transaction, approval: Approval, proposal: Proposal) -> ToolCallState:
    snapshot = transaction.snapshot
    approval = lease_timeouts.apply_approval_timeouts(transaction, approval)
    if proposal.execution and proposal.execution.id == proposal.request_id:
        return ToolCallState(approval, proposal, proposals.load_action(snapshot, proposal), is_duplicate=True)
    if approval.status != "approved":
        return ToolCallState(approval, proposal)
    action = proposals.load_action(snapshot, proposal)
    if rule_checks.find_denying_rule(transaction, approval, proposal, action):
        approval_requests.void_approval(transaction, approval.id, "denied")
        return ToolCallState(snapshot.require_record(Approval, approval.id), proposal)
    return ToolCallState(*execution.execute_action(transaction, approval.id, proposal.request_id, 0, action), action)
