"""Counting the failed attempts at a claimed task. After too many, it leaves the queue until a person has looked."""

from memory.domain.alerts import rules as alert_rules
from memory.domain.leases.changes import AttemptCounted
from memory.domain.leases.records import Lease, Subject
from memory.domain.leases.task_matching import filter_by_beliefs
from memory.domain.transaction import Transaction


def count_failed_attempt(transaction: Transaction, subject_name: str, lease: Lease, note: str | None) -> None:
    """Count the release or expiry of `lease` as a failure, if it was claimed and its subject is still a task."""
    snapshot = transaction.snapshot
    subject = snapshot.require_record(Subject, subject_name)
    if not lease.is_claimed or subject.finished or not filter_by_beliefs(snapshot, [subject], snapshot.policy.tasks):
        return
    failure_count = subject.failed_attempt_count + 1
    transaction.record_change(AttemptCounted(subject_name, failure_count, transaction.store_optional_text(note)))
    if failure_count >= snapshot.policy.leases.max_attempts:
        summary = f"Attempt {failure_count} failed{f': {note}' if note else '.'}"
        hold_task(transaction, subject_name, lease.holder, summary)


def hold_task(transaction: Transaction, subject_name: str, worker: str, note: str) -> None:
    """Keep the task out of the queue until its alert is resolved. It then has all its attempts again."""
    alert_rules.raise_task_alert(transaction, subject_name, worker, note)
    reset_attempts(transaction, subject_name)


def reset_attempts(transaction: Transaction, subject_name: str) -> None:
    transaction.record_change(AttemptCounted(subject_name))
