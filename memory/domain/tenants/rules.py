"""Opening a tenant, logging access changes, and replacing the policy if it is compatible with the stored data."""

import msgspec

from memory.domain.errors import ConflictError
from memory.domain.leases import timeouts as lease_timeouts
from memory.domain.leases import work_completion
from memory.domain.leases.records import Subject
from memory.domain.policy import Policy, is_wildcard_pattern, parse_policy
from memory.domain.predicate_policy import PredicatePolicy
from memory.domain.records import PolicyRecord
from memory.domain.snapshot import Snapshot
from memory.domain.tenants.changes import AccessAction, AccessChanged, PolicySet, TenantOpened
from memory.domain.tenants.records import AccessEntry
from memory.domain.transaction import Transaction
from memory.domain.values import Value


def open_tenant(transaction: Transaction, toml: str, clock: int | None) -> None:
    parse_policy(toml)
    if transaction.snapshot.head.seq:
        raise ConflictError("exists", "This tenant is already open.")
    transaction.now = transaction.now if clock is None else clock
    transaction.record_change(TenantOpened(clock))
    transaction.record_change(PolicySet(toml))


def record_access_change(
    transaction: Transaction, entry_id: str, action: AccessAction, changed_at: int, name: str, detail: str
) -> None:
    if transaction.snapshot.get_record(AccessEntry, entry_id) is None:
        transaction.record_change(
            AccessChanged(
                entry_id,
                action,
                changed_at,
                transaction.store_optional_text(name),
                transaction.store_optional_text(detail),
            )
        )


def set_policy(transaction: Transaction, toml: str, version: int | None = None) -> None:
    transaction.require_person()
    current_seq = transaction.snapshot.require_record(PolicyRecord).seqs[-1]
    if version is not None and transaction.snapshot.head.get_read_seq(version, transaction.now) != current_seq:
        raise ConflictError(
            "changed", "Someone has changed the policy since you read it. Keep your text, and read it again."
        )
    new_policy = parse_policy(toml)
    if toml == transaction.snapshot.require_record(PolicyRecord).toml:
        return
    if incompatibility := _find_incompatibility(transaction.snapshot, new_policy):
        raise ConflictError("policy_conflict", f"This policy is incompatible with the stored data: {incompatibility}.")
    # Apply the old timeouts first, so that longer ones cannot revive an expired lease.
    leased_subjects = transaction.snapshot.get_records(Subject, transaction.snapshot.list_leased_subject_names())
    for subject in leased_subjects:
        lease_timeouts.apply_due_timeouts(transaction, subject.name)
    transaction.subject = None
    old_policy = transaction.snapshot.policy
    transaction.record_change(PolicySet(toml))
    if _get_terminal_keys(old_policy) != _get_terminal_keys(new_policy):
        work_completion.update_finished_flags(
            transaction,
            transaction.snapshot.list_subject_names_by_predicate(
                (*_get_terminal_keys(old_policy), *_get_terminal_keys(new_policy))
            ),
        )
    for subject in leased_subjects:
        lease_timeouts.apply_due_timeouts(transaction, subject.name)


def _find_incompatibility(snapshot: Snapshot, new_policy: Policy) -> str | None:
    """Describe the first stored role or value that `new_policy` would invalidate, or return None."""
    old_policy = snapshot.policy
    for role in sorted({agent.role or "" for agent in snapshot.list_agents()}):
        if not new_policy.get_role_policy(role):
            return f"agents have the role {role}, which it removes"
    names = old_policy.predicates.keys() | new_policy.predicates.keys()
    changed_names = {
        name
        for name in names
        if _get_value_constraints(old_policy.get_predicate_policy(name))
        != _get_value_constraints(new_policy.get_predicate_policy(name))
    }
    if not changed_names:
        return None
    invert = any(map(is_wildcard_pattern, changed_names))
    for predicate, value_json in snapshot.list_stored_values(
        names - changed_names if invert else changed_names, invert=invert
    ):
        old_rule, new_rule = old_policy.get_predicate_policy(predicate), new_policy.get_predicate_policy(predicate)
        if old_rule is None or new_rule is None:
            return f"there are facts about {predicate}, which it does not cover"
        if old_rule.many != new_rule.many:
            return f"there are facts about {predicate}, so `many` cannot change"
        if (old_rule.type == "subject") != (new_rule.type == "subject"):
            return f"there are facts about {predicate}, so it cannot start or stop linking subjects"
        stored_value = Value.from_data(msgspec.json.decode(value_json))
        normalized_value = new_rule.normalize_value(stored_value)
        if normalized_value is None or normalized_value.key != stored_value.key:
            return f"{predicate} holds {value_json[:80]}, which it would refuse or normalize differently"
    return None


def _get_terminal_keys(policy: Policy) -> dict[str, frozenset[str]]:
    return {
        name: predicate_policy.ends_lease_keys
        for name, predicate_policy in policy.predicates.items()
        if predicate_policy.ends_lease_keys
    }


def _get_value_constraints(predicate_policy: PredicatePolicy | None) -> object:
    """Return the settings that determine the meaning of a stored value."""
    return predicate_policy and (
        predicate_policy.type,
        predicate_policy.many,
        predicate_policy.choices,
        predicate_policy.aliases,
        predicate_policy.min,
        predicate_policy.max,
    )
