"""Admission of claims. Each claim is evaluated once, and the first failing condition gives its rejection reason."""

from msgspec import Struct
from msgspec.structs import replace

from memory.domain.facts.records import Admission, Belief, Fact, RejectionReason, build_slot_key
from memory.domain.facts.report_payload import Claim, Report
from memory.domain.leases.records import Subject
from memory.domain.playbooks.content import get_playbook_name
from memory.domain.predicate_policy import PredicatePolicy
from memory.domain.reserved_names import PLAYBOOK_PREDICATE
from memory.domain.snapshot import Snapshot
from memory.domain.sources.records import Source
from memory.domain.values import Value

REFUSAL_REASONS: frozenset[RejectionReason] = frozenset(
    {"unknown_predicate", "not_permitted", "invalid_value", "unknown_basis"}
)


class WriterPermissions(Struct, frozen=True):
    """The permissions of a report's writer, which apply to all its claims. `role` is None for a coordinator.

    `has_stale_epoch` means that the report's epoch is above 0 and is not that of the writer's live lead lease.
    `unleased_subject` is the report's subject if no agent has ever led it.
    """

    role: str | None
    is_lead: bool
    is_trusted: bool
    is_paused: bool = False
    has_stale_epoch: bool = False
    unleased_subject: str | None = None


def get_writer_permissions(snapshot: Snapshot, writer: Source, report: Report) -> WriterPermissions:
    if writer.kind != "agent":
        return WriterPermissions(role=None, is_lead=True, is_trusted=True)
    lead = snapshot.find_lead_lease(report.subject)
    is_lead = lead is not None and lead.is_held_by(writer.name, report.subject, report.epoch)
    source = (snapshot.get_record(Source, report.source) or Source(report.source)) if report.source else writer
    subject = snapshot.get_record(Subject, subject_name := snapshot.aliases.resolve_name(report.subject))
    trust = min(writer.trust or 0, source.trust or 0)
    return WriterPermissions(
        role=writer.role,
        is_lead=is_lead,
        is_trusted=trust >= snapshot.policy.trust_threshold,
        is_paused=writer.paused is not None,
        has_stale_epoch=bool(report.epoch) and not is_lead,
        unleased_subject=None if subject and subject.epoch else subject_name,
    )


def check_claim(
    snapshot: Snapshot, subject: str, claim: Claim, permissions: WriterPermissions
) -> tuple[PredicatePolicy | None, Value | None, RejectionReason | None]:
    """Return the policy of the claim's predicate, its normalized value if it is valid, and its rejection reason."""
    is_playbook_mismatch = (claim.predicate == PLAYBOOK_PREDICATE) != (get_playbook_name(subject) is not None)
    if is_playbook_mismatch or snapshot.policy.imitates_reviewed_predicate(claim.predicate):
        return None, None, "unknown_predicate"
    predicate_policy = snapshot.policy.get_predicate_policy(claim.predicate)
    value = predicate_policy.normalize_value(claim.value) if predicate_policy else None
    cited_facts = snapshot.get_records(Fact, claim.derived_from)
    if value and not permissions.is_lead and _is_filing_task(snapshot, claim.predicate, value, permissions):
        permissions = replace(permissions, is_lead=True)
    return (
        predicate_policy,
        value,
        _get_rejection_reason(claim, predicate_policy, value is not None, cited_facts, permissions),
    )


def _is_filing_task(snapshot: Snapshot, predicate: str, value: Value, permissions: WriterPermissions) -> bool:
    """Return whether `value` makes a task of a subject that never had a lead, and replaces no other value."""
    policy, subject = snapshot.policy, permissions.unleased_subject
    if not (
        subject and predicate in policy.tasks and policy.get_value_key(predicate, policy.tasks[predicate]) == value.key
    ):
        return False
    belief = snapshot.get_record(Belief, build_slot_key(subject, predicate, None))
    return belief is None or belief.value in (None, value.key)


def _get_rejection_reason(
    claim: Claim,
    predicate_policy: PredicatePolicy | None,
    is_valid_value: bool,
    cited_facts: list[Fact],
    permissions: WriterPermissions,
) -> RejectionReason | None:
    """Return the first reason to refuse or quarantine `claim`, or None if it is admitted."""
    if predicate_policy is None:
        return "unknown_predicate"
    if (
        permissions.role is not None
        and predicate_policy.writers is not None
        and permissions.role not in predicate_policy.writers
    ):
        return "not_permitted"
    if not is_valid_value:
        return "invalid_value"
    if len(cited_facts) < len(claim.derived_from):
        return "unknown_basis"
    if (predicate_policy.guarded and not permissions.is_lead) or (
        permissions.has_stale_epoch and not predicate_policy.many
    ):
        return "fenced"
    if not permissions.is_trusted:
        return "low_trust"
    if permissions.is_paused:
        return "paused"
    if claim.hedged:
        return "hedged"
    if any(fact.eligibility != "eligible" for fact in cited_facts):
        return "unverified_basis"
    return "review" if predicate_policy.review else None


def get_admission(reason: RejectionReason | None) -> Admission:
    if reason is None:
        return "admitted"
    return "refused" if reason in REFUSAL_REASONS else "quarantined"
