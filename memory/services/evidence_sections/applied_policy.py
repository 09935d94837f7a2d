"""Quote the parts of the policy that decided or required an approval, as they were when it was opened."""

from collections.abc import Iterator

from memory.domain.actions.records import Proposal
from memory.domain.approvals.records import Approval
from memory.domain.policy import Policy
from memory.domain.records import PolicyRecord
from memory.domain.reserved_names import is_memory_predicate
from memory.services.evidence_sections.schemas import AppliedPolicy, AppliedRule
from memory.storage.reader import Reader


def build_applied_policy(graph: str, approval: Approval, proposal: Proposal | None) -> AppliedPolicy:
    reader = Reader(graph, approval.seq)
    rules_by_name = {rule.name: rule for rule in reader.policy.actions}
    rules = [
        AppliedRule(
            section="actions",
            name=name,
            effect="failed" if name in approval.failed_rules else "decided" if approval.is_automatic else "required",
            definition=rules_by_name[name].model_dump(mode="json", exclude_defaults=True, exclude={"name"}),
        )
        for name in (*approval.rules, *approval.failed_rules)
    ]
    if not approval.is_automatic:
        rules += [
            AppliedRule(section=section, name=name, effect="required", definition=definition)
            for section, name, definition in _iterate_sections(reader.policy, approval)
        ]
    error_refs = [(proposal.seq, proposal.rule_error)] if proposal and proposal.rule_error is not None else []
    return AppliedPolicy(
        seq=reader.require_record(PolicyRecord).seqs[-1],
        rules=rules,
        error=reader.load_texts(error_refs)[error_refs[0]] if error_refs else None,
    )


def _iterate_sections(policy: Policy, approval: Approval) -> Iterator[tuple[str, str | None, dict[str, object]]]:
    """Yield the key, name and settings of each section of `policy`, apart from `actions`, that governs `approval`."""
    yield "approvals", approval.kind, policy.get_approval_policy(approval.kind).model_dump(exclude_none=True)
    if approval.kind == "reassign":
        yield "leases", None, policy.leases.model_dump(mode="json", exclude_none=True)
    if not approval.predicate or approval.is_about_playbook:
        return
    yield "trust_threshold", None, {"trust_threshold": policy.trust_threshold}
    if is_memory_predicate(approval.predicate):
        yield "memories", None, policy.memories.model_dump(exclude_none=True)
        return
    name = (
        approval.predicate
        if approval.predicate in policy.predicates
        else policy.find_wildcard_pattern(approval.predicate)
    )
    if name in policy.predicates:
        yield "predicates", name, policy.predicates[name].model_dump(mode="json", exclude_unset=True)
