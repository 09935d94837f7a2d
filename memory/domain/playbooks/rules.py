"""Drafting a playbook, and confirming a stale one."""

from typing import NamedTuple

from memory.domain.actions.proposals import list_invalid_basis_facts
from memory.domain.approvals import decisions
from memory.domain.approvals import requests as approval_requests
from memory.domain.errors import ConflictError, InvalidInputError, NotFoundError
from memory.domain.facts.ingestion import build_submission, ingest_report
from memory.domain.facts.records import Belief, Fact, FactStatus
from memory.domain.facts.report_payload import Claim, Report
from memory.domain.playbooks.alerts import list_premises
from memory.domain.playbooks.content import build_playbook_slot, normalize_playbook_value
from memory.domain.reserved_names import PLAYBOOK_PREDICATE, PLAYBOOK_SUBJECT_PREFIX
from memory.domain.snapshot import Snapshot
from memory.domain.sources.rules import require_active_source, resolve_acting_agent, resolve_acting_person
from memory.domain.transaction import Transaction
from memory.domain.values import compute_digest


class DraftResult(NamedTuple):
    """`approval_id` is None for a duplicate of a draft that has already been decided."""

    fact: Fact
    status: FactStatus
    approval_id: str | None
    is_duplicate: bool


def draft_playbook(transaction: Transaction, name: str, content: object, cited_ids: tuple[str, ...]) -> DraftResult:
    """Store a version of the playbook `name` and request its approval, unless it repeats a version that is stored."""
    snapshot = transaction.snapshot
    writer = require_active_source(
        resolve_acting_agent(transaction, None, "")
        if transaction.actor.kind == "agent"
        else resolve_acting_person(transaction)
    )
    value = normalize_playbook_value(content)
    if value is None:
        raise InvalidInputError({"text": "is not a valid playbook"})
    claim = Claim(PLAYBOOK_PREDICATE, value, derived_from=tuple(dict.fromkeys(cited_ids)))
    transaction.subject = subject = PLAYBOOK_SUBJECT_PREFIX + name
    fact = duplicate = _find_duplicate(snapshot, name, writer.name, claim)
    if fact is None:
        _validate_citations(snapshot, claim.derived_from)
        # The id is not a digest of the content, which would let a redacted text be brute-forced.
        report = Report(f"playbook-{compute_digest(f'{snapshot.head.seq} {snapshot.head.hash}')}", subject, (claim,))
        ingest_report(transaction, writer, report)
        fact = snapshot.require_record(Fact, build_submission(writer.name, report).fact_ids[0])
    status = fact.get_status(snapshot.get_record(Belief, fact.slot))
    approval_id = approval_requests.get_or_open_promotion(transaction, fact).id if status == "quarantined" else None
    return DraftResult(fact, status, approval_id, duplicate is not None)


def confirm_playbook(transaction: Transaction, name: str, version: int) -> DraftResult:
    """Draft the stale playbook `name` again with current citations. If the quorum is 1, approve the draft too."""
    transaction.require_person()
    snapshot = transaction.snapshot
    belief = snapshot.get_record(Belief, build_playbook_slot(name))
    if not (belief and belief.fact):
        raise NotFoundError("playbook")
    leader = snapshot.require_record(Fact, belief.fact)
    if not leader.is_stale:
        raise ConflictError("not_stale", "This playbook is not stale, so it needs no confirmation.")
    _require_unchanged_premises(snapshot, belief, snapshot.head.get_read_seq(version, transaction.now))
    [value] = snapshot.load_values([(leader.seq, leader.text)])
    cited_ids = tuple(fact.id for fact in list_current_premises(snapshot, leader))
    result = draft_playbook(transaction, name, value.data, cited_ids)
    if result.approval_id is None or snapshot.policy.get_approval_policy("promote").quorum > 1:
        return result
    transaction.start_event(leader.subject)
    decision = decisions.Decision("approve", snapshot.head.get_version(snapshot.head.seq))
    decisions.decide_approval(transaction, result.approval_id, decision)
    fact = snapshot.require_record(Fact, result.fact.id)
    return result._replace(fact=fact, status=fact.get_status(snapshot.get_record(Belief, fact.slot)))


def list_current_premises(snapshot: Snapshot, version: Fact) -> list[Fact]:
    """Return the premises of `version`, with each invalid one replaced by its slot's leader, or omitted if the slot has
    no leader or a stale one.
    """
    premises = list_premises(snapshot, version)
    invalid_ids = {fact.id for fact in list_invalid_basis_facts(snapshot, premises)}
    leader_ids = {belief.key: belief.fact for belief in snapshot.get_records(Belief, {fact.slot for fact in premises})}
    current_ids = [leader_ids.get(fact.slot) if fact.id in invalid_ids else fact.id for fact in premises]
    return [fact for fact in snapshot.get_records(Fact, dict.fromkeys(filter(None, current_ids))) if not fact.is_stale]


def _require_unchanged_premises(snapshot: Snapshot, belief: Belief, read_seq: int) -> None:
    premises = list_premises(snapshot, snapshot.require_record(Fact, belief.fact or ""))
    cited_beliefs = snapshot.get_records(Belief, {fact.slot for fact in premises})
    if not max([belief.since, *(cited.value_since for cited in cited_beliefs)]) <= read_seq <= snapshot.head.seq:
        raise ConflictError(
            "changed", "The playbook or a fact that it cites has changed since you read it.", changed="evidence"
        )


def _find_duplicate(snapshot: Snapshot, name: str, writer: str, claim: Claim) -> Fact | None:
    """Return the version with the content and citations of `claim` that is approved, or that `writer` drafted and that
    is undecided, or was rejected with no change of the approved version since it was drafted.
    """
    belief = snapshot.get_record(Belief, build_playbook_slot(name))
    if belief is None:
        return None
    matches = {
        fact.id: fact
        for fact in snapshot.list_facts_by_slot([belief.key])
        if fact.value == claim.value.key and set(fact.cites) == set(claim.derived_from)
    }
    if belief.fact in matches:
        return matches[belief.fact]
    for fact in reversed(matches.values()):
        is_undecided = fact.eligibility == "quarantined" and not fact.needs_new_review
        if fact.writer == writer and (is_undecided or (fact.eligibility == "rejected" and fact.seq > belief.since)):
            return fact
    return None


def _validate_citations(snapshot: Snapshot, cited_ids: tuple[str, ...]) -> None:
    cited_facts = snapshot.get_records(Fact, cited_ids)
    if unknown_ids := set(cited_ids) - {fact.id for fact in cited_facts}:
        raise InvalidInputError({"derived_from": f"{min(unknown_ids)} is not a fact of this tenant"})
    if revoked_ids := [fact.id for fact in cited_facts if fact.is_revoked]:
        raise InvalidInputError({"derived_from": f"{revoked_ids[0]} has been revoked"})
