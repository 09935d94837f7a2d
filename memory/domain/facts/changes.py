"""Changes to facts and beliefs."""

from msgspec import field
from msgspec.structs import replace

from memory.domain.events import (
    Change,
    Event,
    TextIndex,
    allocate_item_number,
    create_unlisted_subject,
    get_or_create_record,
    index_operator_event,
)
from memory.domain.facts.records import (
    Admission,
    Belief,
    BeliefHistory,
    Fact,
    FactStatus,
    Receipt,
    RejectionReason,
    StatusChange,
    build_slot_key,
    get_effective_time,
)
from memory.domain.facts.report_payload import Claim, Report
from memory.domain.leases.records import Subject
from memory.domain.records import FrozenStruct
from memory.domain.reserved_names import has_only_memories
from memory.domain.snapshot import Snapshot
from memory.domain.sources.records import Source
from memory.domain.values import REDACTED_PATTERN, join_key

MAX_LEADERS_PER_RECORD = 8


class EvaluatedClaim(FrozenStruct, frozen=True):
    """A claim with the result of its admission.

    `value` is the normalized value. `original_value` is the value as submitted, if that differs.
    """

    fact: str
    predicate: str
    value: TextIndex
    original_value: TextIndex | None = field(name="sent", default=None)
    admission: Admission = "admitted"
    reason: RejectionReason | None = None
    many: bool = False
    is_link: bool = field(name="links", default=False)
    hedged: bool = False
    derived_from: tuple[str, ...] = ()
    unknown_basis: tuple[str, ...] = ()
    contradicts: str | None = None
    rank_time: int | None = None


class ReportReceived(Change, frozen=True, tag="report.received"):
    """A report with its evaluated claims.

    `reuse_index` counts the writer's earlier reports with this id and different content. `canonical_subject` is set if
    `subject` is an alias.
    """

    id: str
    writer: str
    subject: str
    claims: tuple[EvaluatedClaim, ...] = ()
    reuse_index: int = field(name="reuse", default=0)
    source: str | None = None
    epoch: int | None = None
    observed_at: int | None = None
    clock_suspect: bool = False
    note: TextIndex | None = None
    typed_by: str | None = None
    canonical_subject: str | None = field(name="home", default=None)

    def apply(self, snapshot: Snapshot, event: Event) -> None:
        if has_only_memories([claim.predicate for claim in self.claims]):
            create_unlisted_subject(snapshot, self.subject)
        else:
            get_or_create_record(snapshot, Subject, self.subject)
        writer = get_or_create_record(snapshot, Source, self.writer)
        last_contact_at = max(writer.last_contact_at or 0, get_effective_time(self.observed_at, event.at))
        snapshot.update_record(
            self._add_claim_counts(
                replace(
                    writer, last_contact_at=last_contact_at, kind="person" if writer.kind == "feed" else writer.kind
                )
            )
        )
        if self.source and self.source != self.writer:
            snapshot.update_record(self._add_claim_counts(get_or_create_record(snapshot, Source, self.source)))
        if event.actor.kind == "person" and writer.kind != "import":
            index_operator_event(snapshot, event, "entry")
        head = snapshot.head
        snapshot.update_record(replace(head, fact_count=head.fact_count + len(self.claims)))
        for number, claim in enumerate(self.claims, head.fact_count + 1):
            fact = self._build_fact(event, claim, number)
            snapshot.create_record(fact)
            add_fact_to_slot(snapshot, fact)
            if fact.target:
                get_or_create_record(snapshot, Subject, fact.target)
            if fact.cites:
                # Compare the original subjects: no later merge or unmerge can separate two facts written about one
                # subject.
                cited_facts = snapshot.get_records(Fact, fact.cites)
                premises = [
                    cited_fact
                    for cited_fact in cited_facts
                    if not (cited_fact.is_cited or fact.original.is_update_of(cited_fact.original))
                ]
                mark_cited(snapshot, premises, StatusChange(event.seq, "cited"))

    def rebuild_report(self, event: Event) -> Report:
        claims = tuple(
            Claim(
                claim.predicate,
                event.texts[claim.value if claim.original_value is None else claim.original_value],
                claim.hedged,
                claim.derived_from,
            )
            for claim in self.claims
        )
        note = None if self.note is None else event.texts[self.note]
        return Report(self.id, self.subject, claims, self.epoch, self.source, self.observed_at, note)

    def _add_claim_counts(self, source: Source) -> Source:
        unadmitted_count = sum(claim.reason is not None for claim in self.claims)
        return replace(
            source,
            fact_count=source.fact_count + len(self.claims),
            unadmitted_count=source.unadmitted_count + unadmitted_count,
        )

    def _build_fact(self, event: Event, claim: EvaluatedClaim, number: int) -> Fact:
        value = event.texts[claim.value]
        return Fact(
            id=claim.fact,
            n=number,
            seq=event.seq,
            at=event.at,
            report=self.id,
            subject=self.subject,
            predicate=claim.predicate,
            value=value.key,
            text=claim.value,
            writer=self.writer,
            source=self.source or self.writer,
            admission=claim.admission,
            reason=claim.reason,
            observed_at=self.observed_at,
            many=claim.many,
            hedged=claim.hedged,
            epoch=self.epoch,
            typed_by=self.typed_by,
            note=self.note,
            cites=tuple(
                cited_id for cited_id in dict.fromkeys(claim.derived_from) if cited_id not in claim.unknown_basis
            ),
            contradicts=claim.contradicts,
            target=value.data if claim.is_link else None,
            status_changes=(StatusChange(event.seq, "moved", self.canonical_subject),)
            if self.canonical_subject
            else (),
            rank_time=claim.rank_time,
        )


def add_fact_to_slot(snapshot: Snapshot, fact: Fact) -> None:
    """Create or update the `Belief` record of the fact's slot, without changing its leader."""
    if fact.admission == "refused":
        return
    belief = snapshot.get_record(Belief, fact.slot)
    if belief is None:
        snapshot.create_record(
            Belief(
                fact.canonical_subject,
                fact.predicate,
                allocate_item_number(snapshot),
                fact.member,
                has_cited_fact=fact.is_cited,
            )
        )
        return
    is_corroborating = fact.value == belief.value and fact.writer != belief.writer and fact.eligibility == "eligible"
    snapshot.update_record(
        replace(
            belief,
            has_multiple_facts=True,
            has_cited_fact=belief.has_cited_fact or fact.is_cited,
            is_corroborated=belief.is_corroborated or is_corroborating,
        )
    )


def mark_cited(snapshot: Snapshot, facts: list[Fact], status_change: StatusChange) -> None:
    snapshot.prefetch_records((Belief, fact.slot) for fact in facts)
    for fact in facts:
        snapshot.update_record(fact.add_status_change(status_change))
        if belief := snapshot.get_record(Belief, fact.slot):
            snapshot.update_record(replace(belief, has_cited_fact=True))


class ReceiptStored(Change, frozen=True, tag="report.answered"):
    """The status returned to the writer for each claim of the report that is this event's first change."""

    statuses: tuple[FactStatus, ...] = ()

    def apply(self, snapshot: Snapshot, event: Event) -> None:
        report = event.changes[0]
        assert isinstance(report, ReportReceived)
        if report.reuse_index:
            snapshot.update_record(
                replace(
                    snapshot.require_record(Receipt, join_key(report.writer, report.id)), reuse_count=report.reuse_index
                )
            )
        facts = tuple(
            (claim.fact, status, claim.reason) for claim, status in zip(report.claims, self.statuses, strict=True)
        )
        # A reused id's key includes a digest of texts that a redaction may have replaced, so it may not be new.
        (snapshot.upsert_record if report.reuse_index else snapshot.create_record)(
            Receipt(
                writer=report.writer,
                report=report.id,
                subject=report.subject,
                content_digest=report.rebuild_report(event).compute_content_digest(),
                seq=event.seq,
                at=event.at,
                facts=facts,
                reuse_index=report.reuse_index,
                clock_suspect=report.clock_suspect,
                observed_at=report.observed_at,
                note=report.note,
                redacted=any(REDACTED_PATTERN.search(text.json) for text in event.texts),
            )
        )


class BeliefChanged(Change, frozen=True, tag="belief.changed"):
    """The leader of a slot changes from `replaces` to `fact`. Either may be None, and the value may stay the same.

    The slot is that of those facts, unless `replaces` has just moved away from `previous_subject`.
    """

    fact: str | None = None
    replaces: str | None = None
    previous_subject: str | None = field(name="left", default=None)

    def apply(self, snapshot: Snapshot, event: Event) -> None:
        fact = snapshot.require_record(Fact, self.fact or self.replaces or "")
        old_belief = snapshot.require_record(
            Belief,
            build_slot_key(self.previous_subject, fact.predicate, fact.member) if self.previous_subject else fact.slot,
        )
        new_belief = old_belief.replace_leader(fact if self.fact else None, event.seq)
        if old_belief.since < event.seq:
            previous_leaders = (*old_belief.previous_leaders, (old_belief.since, old_belief.fact))
            if len(previous_leaders) == MAX_LEADERS_PER_RECORD:
                snapshot.create_record(BeliefHistory(old_belief.key, previous_leaders, event.seq))
                previous_leaders = ()
            new_belief = replace(new_belief, previous_leaders=previous_leaders)
        snapshot.update_record(
            new_belief
            if new_belief.value == old_belief.value
            else replace(new_belief, value_since=event.seq, is_corroborated=False)
        )
