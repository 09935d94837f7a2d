"""Maintaining `Subject.finished`, so that open work can be listed without reading finished subjects."""

from collections.abc import Collection

from memory.domain.facts.records import Belief, build_slot_key
from memory.domain.leases.changes import WorkStatusChanged
from memory.domain.leases.records import Subject
from memory.domain.snapshot import Snapshot
from memory.domain.transaction import Transaction


def update_finished_flags(transaction: Transaction, subject_names: Collection[str]) -> None:
    snapshot = transaction.snapshot
    names_by_new_state: dict[bool, list[str]] = {True: [], False: []}
    for subject in snapshot.get_records(Subject, sorted(subject_names)):
        if _is_finished(snapshot, subject.name) != subject.finished:
            names_by_new_state[not subject.finished].append(subject.name)
    if names_by_new_state[True] or names_by_new_state[False]:
        transaction.record_change(WorkStatusChanged(tuple(names_by_new_state[True]), tuple(names_by_new_state[False])))


def _is_finished(snapshot: Snapshot, subject_name: str) -> bool:
    policy = snapshot.policy
    slots = [
        build_slot_key(subject_name, predicate, key if predicate_policy.many else None)
        for predicate, predicate_policy in policy.predicates.items()
        for key in predicate_policy.ends_lease_keys
    ]
    return any(
        belief.value and policy.is_terminal_value(belief.predicate, belief.value)
        for belief in snapshot.get_records(Belief, slots)
    )
