"""Which subjects are open tasks."""

from collections.abc import Mapping, Sequence
from typing import Any

from memory.domain.alerts.records import AlertGroup, build_alert_group_key
from memory.domain.facts.records import Belief, build_slot_key
from memory.domain.leases.records import Subject
from memory.domain.snapshot import Snapshot


def filter_open_tasks(snapshot: Snapshot, subjects: Sequence[Subject], where: Mapping[str, Any]) -> list[Subject]:
    """Return the free `subjects` that match the policy's `tasks` and `where`, and do not wait for a person."""
    subjects = filter_by_beliefs(snapshot, [subject for subject in subjects if subject.is_free], snapshot.policy.tasks)
    subjects = filter_by_beliefs(snapshot, subjects, where)
    group_keys = {build_alert_group_key("task_failed", s.name, None): s.name for s in subjects if s.epoch}
    held_names = {group_keys[group.key] for group in snapshot.get_records(AlertGroup, group_keys) if group.alert}
    return [subject for subject in subjects if subject.name not in held_names]


def filter_by_beliefs(
    snapshot: Snapshot, subjects: Sequence[Subject], expected: Mapping[str, Any]
) -> Sequence[Subject]:
    policy = snapshot.policy
    for predicate, expected_value in expected.items():
        rule, key = policy.get_predicate_policy(predicate), policy.get_value_key(predicate, expected_value)
        slots = [build_slot_key(subject.name, predicate, key if rule and rule.many else None) for subject in subjects]
        matching = {belief.subject for belief in snapshot.get_records(Belief, slots) if key and belief.value == key}
        subjects = [subject for subject in subjects if subject.name in matching]
    return subjects
