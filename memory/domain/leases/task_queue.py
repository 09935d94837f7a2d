"""The work queue: claiming one of several tasks, and finishing it."""

from collections.abc import Mapping, Sequence
from typing import Any

from memory.domain.errors import ForbiddenError
from memory.domain.facts import reports
from memory.domain.facts.report_payload import Claim, Report
from memory.domain.leases import attempts
from memory.domain.leases import lifecycle as lease_lifecycle
from memory.domain.leases import rules as lease_rules
from memory.domain.leases import timeouts as lease_timeouts
from memory.domain.leases.records import LeaseHistory, Subject, build_lease_history_key
from memory.domain.leases.task_matching import filter_by_beliefs, filter_open_tasks
from memory.domain.policy import Policy
from memory.domain.sources.records import Source
from memory.domain.sources.rules import require_active_source, resolve_acting_agent
from memory.domain.transaction import Transaction
from memory.domain.values import Value, compute_digest, join_key


def require_claimant(policy: Policy, agent: Source) -> Source:
    if not policy.leases.self_assign:
        raise ForbiddenError("assignment_required", "In this tenant only a coordinator assigns work.")
    return require_active_source(agent)


def claim_first_task(
    transaction: Transaction, candidate_names: Sequence[str], where: Mapping[str, Any]
) -> tuple[str, int] | None:
    """Lease the first of `candidate_names` that is still an open task, and return its name and the lease's epoch."""
    snapshot = transaction.snapshot
    agent = require_claimant(snapshot.policy, resolve_acting_agent(transaction, None, ""))
    for subject in filter_open_tasks(snapshot, snapshot.get_records(Subject, candidate_names), where):
        lease_timeouts.apply_due_timeouts(transaction, subject.name)
        lease = lease_lifecycle.grant_lease(transaction, subject.name, agent.name, "lead", is_claimed=True)
        return subject.name, lease.epoch
    return None


def finish_task(transaction: Transaction, subject_name: str, epoch: int, where: Mapping[str, Any]) -> None:
    """Report the policy's terminal value, and end the lease. A repeat changes nothing.

    If the lease was lost, the report is stored as a former lead's, and `fenced` is raised.
    """
    snapshot, agent = transaction.snapshot, resolve_acting_agent(transaction, None, "")
    subject = lease_timeouts.apply_due_timeouts(transaction, subject_name)
    history = snapshot.get_record(LeaseHistory, build_lease_history_key(subject_name, epoch))
    is_own_lease = history is not None and history.holder == agent.name
    if history and is_own_lease and history.ending == "finished":
        return
    is_held = subject.lead is not None and subject.lead.is_held_by(agent.name, subject_name, epoch)
    if (is_held or is_own_lease) and (claim := _build_terminal_claim(snapshot.policy)):
        report_id = f"finish-{compute_digest(join_key(subject_name, str(epoch)))}"
        reports.receive_report(transaction, Report(report_id, subject_name, (claim,), epoch))
    subject = snapshot.get_record(Subject, subject.name) or subject
    if not is_held:
        raise lease_rules.build_fenced_error(subject, agent.name)
    if subject.lead:
        lease_lifecycle.end_lease(transaction, subject.name, subject.lead, "finished")
    if not subject.finished and filter_by_beliefs(snapshot, [subject], snapshot.policy.tasks | dict(where)):
        note = "Its worker finished, but its beliefs still make it an open task, so it would be done again."
        attempts.hold_task(transaction, subject.name, agent.name, note)
    elif subject.failed_attempt_count:
        attempts.reset_attempts(transaction, subject.name)


def _build_terminal_claim(policy: Policy) -> Claim | None:
    """Return the first `ends_lease` value of the policy, preferring a predicate that defines its tasks."""
    for name in (*policy.tasks, *policy.literal_predicates):
        if (predicate_policy := policy.get_predicate_policy(name)) and predicate_policy.ends_lease:
            return Claim(name, Value.from_data(predicate_policy.ends_lease[0]))
    return None
