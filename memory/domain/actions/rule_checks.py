"""Checking a tool call against the rules again, when a reviewer edits it and when its approval is used."""

from memory.domain.actions.records import Proposal
from memory.domain.actions.rule_evaluation import ToolCall, Verdict, evaluate_rules, list_requirements
from memory.domain.approvals.records import Approval
from memory.domain.errors import InvalidInputError
from memory.domain.snapshot import Snapshot
from memory.domain.sources.records import Source
from memory.domain.transaction import Transaction
from memory.domain.values import Value


def rebuild_tool_call(snapshot: Snapshot, approval: Approval, proposal: Proposal, action: Value) -> ToolCall:
    role = snapshot.require_record(Source, proposal.proposer).role or ""
    return ToolCall(action, proposal.proposer, role, "" if proposal.is_subject_implied else approval.subject)


def find_denying_rule(transaction: Transaction, approval: Approval, proposal: Proposal, action: Value) -> str | None:
    """Return the name of a rule that denies the call now or, once it is approved, needs votes that it lacks.

    The policy or a belief may have changed since the request.
    """
    if not proposal.is_tool_call:
        return None
    verdict = _evaluate_again(transaction, approval, proposal, action)
    if verdict.decision == "deny":
        return verdict.rules[0].name
    requirements = list_requirements(transaction.snapshot.policy, verdict.ask_rules) if approval.closure else ()
    voters = [vote.by for vote in approval.votes]
    return next((requirement.rule for requirement in requirements if not requirement.is_met(voters)), None)


def validate_edited_call(transaction: Transaction, approval: Approval, proposal: Proposal, action: Value) -> None:
    """Refuse an edit that changes the tool, or that would avoid a rule which the proposed call did not meet."""
    tool = transaction.snapshot.load_values([proposal.action])[0].data["tool"]
    if (
        action.data.keys() != {"tool", "args"}
        or action.data["tool"] != tool
        or not isinstance(action.data["args"], dict)
    ):
        raise InvalidInputError({"action": f"must keep the tool {tool}, and change only the object `args`"})
    verdict = _evaluate_again(transaction, approval, proposal, action)
    if verdict.decision == "deny":
        raise InvalidInputError({"action": f"the rule “{verdict.rules[0].name}” denies the edited call"})
    known_rules = {*approval.rules, *approval.failed_rules}
    stricter_rules = [
        *(rule for rule in verdict.ask_rules if rule.quorum or rule.approvers),
        *(failure.rule for failure in verdict.failures if failure.rule.decision == "deny"),
    ]
    if rule := next((rule for rule in stricter_rules if rule.name not in known_rules), None):
        raise InvalidInputError(
            {"action": f"the edited call falls under the rule “{rule.name}”. Reject it, and let the agent ask again"}
        )


def _evaluate_again(transaction: Transaction, approval: Approval, proposal: Proposal, action: Value) -> Verdict:
    snapshot = transaction.snapshot
    call = rebuild_tool_call(snapshot, approval, proposal, action)
    return evaluate_rules(snapshot, snapshot.policy, call, transaction.now)
