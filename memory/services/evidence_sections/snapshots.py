"""Read an approval's evidence as it stood at a seq, and the later changes to its facts."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from memory.domain.actions.records import Proposal
from memory.domain.approvals.records import Approval
from memory.domain.events import Event
from memory.domain.evidence import Evidence
from memory.domain.facts import status_changes
from memory.domain.facts.records import Fact, StatusChangeKind
from memory.domain.facts.staleness_archive import load_complete_histories
from memory.domain.leases.records import LeaseHistory, Welfare, build_lease_history_key
from memory.domain.values import join_key
from memory.services.beliefs import build_belief_views, get_beliefs_by_fact_id
from memory.services.evidence import MAX_LISTED
from memory.services.evidence_sections.event_loader import EventLoader, get_text
from memory.services.evidence_sections.schemas import EvidenceChange, EvidenceSnapshot, LeadState
from memory.services.facts import build_fact_views
from memory.storage.reader import Reader

_CHANGE_TYPES_WITH_REASON = {
    "revoked": status_changes.SourceRevoked,
    "reinstated": status_changes.SourceReinstated,
    "retracted": status_changes.FactRetracted,
    "promoted": status_changes.FactsPromoted,
    "rejected": status_changes.FactsRejected,
}


class EvidenceReader:
    """`is_complete` becomes False if a list is truncated to MAX_LISTED entries."""

    def __init__(self, reader: Reader, loader: EventLoader, approval: Approval, proposal: Proposal | None) -> None:
        self._reader, self._loader, self._approval = reader, loader, approval
        self.is_complete = True
        # The earliest entries are kept, because a voter cannot have read those that arrived after the vote.
        keys = [join_key(approval.id, str(index)) for index in self._truncate(range(approval.evidence_count))]
        entries = reader.get_records(Evidence, keys)
        self._fact_ids = list(proposal.based_on) if proposal else [entry.fact for entry in entries if entry.fact]
        self._listed_fact_ids: set[str] = set()

    def build_snapshot(self, seq: int) -> EvidenceSnapshot:
        approval, reader = self._approval, Reader(self._reader.graph.name, seq)
        facts = reader.get_records(Fact, self._fact_ids)
        cited_facts, beliefs = [], []
        if approval.kind == "promote":
            cited_ids = list(dict.fromkeys(fact_id for fact in facts for fact_id in fact.cites))
            cited_facts = reader.get_records(Fact, self._truncate(cited_ids))
            beliefs = list(get_beliefs_by_fact_id(reader, facts[:1]).values())
        elif approval.alias:
            slots = reader.list_beliefs_by_subject([approval.alias, approval.subject])
            beliefs = build_belief_views(reader, self._truncate(sorted(slots, key=lambda slot: slot.n)))
        self._listed_fact_ids.update(fact.id for fact in (*facts, *cited_facts))
        self._listed_fact_ids.update(belief.fact for belief in beliefs)
        return EvidenceSnapshot(
            seq=seq,
            facts=build_fact_views(reader, facts),
            cited_facts=build_fact_views(reader, cited_facts),
            beliefs=beliefs,
            lead=self._build_lead_state(seq) if approval.kind == "reassign" else None,
        )

    def list_changes(self) -> list[EvidenceChange]:
        """Return the status changes, since the approval was opened, of the facts in the snapshots built so far."""
        facts = self._reader.get_records(Fact, sorted(self._listed_fact_ids))
        self._loader.include_events(fact.seq for fact in facts)
        fact_ids_by_change: dict[tuple[int, StatusChangeKind], list[str]] = defaultdict(list)
        histories = load_complete_histories(self._reader, [fact.status_changes for fact in facts])
        for fact, history in zip(facts, histories, strict=True):
            for change in history:
                if change.seq >= self._approval.seq and change.kind not in ("cited", "archived"):
                    fact_ids_by_change[change.seq, change.kind].append(fact.id)
        keys = sorted(self._truncate(sorted(fact_ids_by_change, reverse=True)))
        events = {event.seq: event for event in self._loader.load_events({seq for seq, _ in keys})}
        return [
            EvidenceChange(
                **self._loader.get_origin(seq),
                change=kind,
                facts=fact_ids_by_change[seq, kind],
                reason=_find_reason(events[seq], kind),
            )
            for seq, kind in keys
        ]

    def _build_lead_state(self, seq: int) -> LeadState | None:
        lease = self._reader.get_record(
            LeaseHistory, build_lease_history_key(self._approval.subject, self._approval.epoch)
        )
        if lease is None:
            return None
        initial_state: tuple[int, Welfare, int] = (lease.seq, "green", lease.since)
        change_seq, welfare, last_contact = next(
            (change for change in reversed(lease.welfare_changes) if change[0] <= seq), initial_state
        )
        self._loader.include_events([lease.seq, change_seq])
        return LeadState(
            holder=lease.holder,
            since=lease.since,
            welfare=welfare,
            last_contact=last_contact,
            ending=lease.as_of(seq).ending,
        )

    def _truncate[T](self, items: Sequence[T]) -> Collection[T]:
        self.is_complete &= len(items) <= MAX_LISTED
        return items[:MAX_LISTED]


def _find_reason(event: Event, kind: StatusChangeKind) -> str | None:
    changes = (change for change in event.changes if type(change) is _CHANGE_TYPES_WITH_REASON.get(kind))
    return next((get_text(event, getattr(change, "reason", None)) for change in changes), None)
