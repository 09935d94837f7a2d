"""Changes to the status of stored facts. Each change lists all the facts that it affects."""

from collections.abc import Iterable

from msgspec import field
from msgspec.structs import replace

from memory.domain.approvals.records import Dispute
from memory.domain.events import Change, Event, TextIndex, get_or_create_record
from memory.domain.facts.records import Fact, Retraction, StatusChange
from memory.domain.facts.staleness_archive import archive_staleness
from memory.domain.snapshot import Snapshot
from memory.domain.sources.records import Revocation, Source


class FactsPromoted(Change, frozen=True, tag="facts.promoted"):
    """A promotion. The facts rank no earlier than `min_rank_time`, the rank time of the slot's leader at that point."""

    facts: tuple[str, ...]
    min_rank_time: int | None = field(name="outranks", default=None)
    reason: TextIndex | None = None
    other_voters: tuple[str, ...] = ()

    def apply(self, snapshot: Snapshot, event: Event) -> None:
        for fact in snapshot.get_records(Fact, self.facts):
            rank_time = fact.effective_at if self.min_rank_time is None else max(fact.effective_at, self.min_rank_time)
            promotion = StatusChange(event.seq, "promoted", event.actor.name, self.reason, rank_time, self.other_voters)
            snapshot.update_record(fact.add_status_change(promotion))


class FactsRejected(Change, frozen=True, tag="facts.rejected"):
    facts: tuple[str, ...]
    reason: TextIndex | None = None

    def apply(self, snapshot: Snapshot, event: Event) -> None:
        for fact in snapshot.get_records(Fact, self.facts):
            snapshot.update_record(
                fact.add_status_change(StatusChange(event.seq, "rejected", event.actor.name, self.reason))
            )
            dispute = snapshot.get_record(Dispute, fact.dispute_key) or Dispute(fact.dispute_key)
            if fact.source not in dispute.rejected_sources:
                snapshot.upsert_record(replace(dispute, rejected_sources=(*dispute.rejected_sources, fact.source)))


class FactsReopened(Change, frozen=True, tag="facts.reopened"):
    """The promotion or rejection of `facts` is reversed."""

    facts: tuple[str, ...]

    def apply(self, snapshot: Snapshot, event: Event) -> None:
        _add_status_change(snapshot, self.facts, StatusChange(event.seq, "reopened", event.actor.name))


class FactsQuarantined(Change, frozen=True, tag="facts.quarantined"):
    """`facts` are quarantined after their arrival, so that they cannot become believed without a new review."""

    facts: tuple[str, ...]

    def apply(self, snapshot: Snapshot, event: Event) -> None:
        _add_status_change(snapshot, self.facts, StatusChange(event.seq, "reopened"))


class FactRetracted(Change, frozen=True, tag="fact.retracted"):
    fact: str
    reason: TextIndex

    def apply(self, snapshot: Snapshot, event: Event) -> None:
        author = get_or_create_record(snapshot, Source, event.actor.name)
        if author.kind == "feed":
            snapshot.update_record(replace(author, kind="person"))
        snapshot.upsert_record(Retraction(self.fact, author.name, event.seq, event.at, self.reason))
        _add_status_change(snapshot, [self.fact], StatusChange(event.seq, "retracted", author.name))


class SourceRevoked(Change, frozen=True, tag="source.revoked"):
    """`facts` are revoked, and the source's retractions of the facts in `unretracted` stop counting."""

    source: str
    reason: TextIndex
    since: int | None = None
    facts: tuple[str, ...] = ()
    unretracted: tuple[str, ...] = ()

    def apply(self, snapshot: Snapshot, event: Event) -> None:
        revocation = Revocation(event.seq, event.at, event.actor.name, self.reason, self.since)
        snapshot.update_record(replace(snapshot.require_record(Source, self.source), revocation=revocation))
        _add_status_change(snapshot, self.facts, StatusChange(event.seq, "revoked"))
        _add_status_change(snapshot, self.unretracted, StatusChange(event.seq, "unretracted", self.source))


class SourceReinstated(Change, frozen=True, tag="source.reinstated"):
    """`facts` are no longer revoked, and the source's retractions of the facts in `retracted` count again."""

    source: str
    reason: TextIndex
    facts: tuple[str, ...] = ()
    retracted: tuple[str, ...] = ()

    def apply(self, snapshot: Snapshot, event: Event) -> None:
        snapshot.update_record(replace(snapshot.require_record(Source, self.source), revocation=None))
        _add_status_change(snapshot, self.facts, StatusChange(event.seq, "reinstated"))
        _add_status_change(snapshot, self.retracted, StatusChange(event.seq, "retracted", self.source))


class FactsRevokedOnArrival(Change, frozen=True, tag="facts.arrived_revoked"):
    facts: tuple[str, ...]

    def apply(self, snapshot: Snapshot, event: Event) -> None:
        _add_status_change(snapshot, self.facts, StatusChange(event.seq, "revoked"))


class StalenessChanged(Change, frozen=True, tag="facts.staleness_changed"):
    """With `archives_history`, those of the facts that have many staleness changes move them to an archive."""

    stale: tuple[str, ...] = ()
    fresh: tuple[str, ...] = ()
    archives_history: bool = False

    def apply(self, snapshot: Snapshot, event: Event) -> None:
        if self.archives_history:
            archive_staleness(snapshot, event.seq, (*self.stale, *self.fresh))
        _add_status_change(snapshot, self.stale, StatusChange(event.seq, "stale"))
        _add_status_change(snapshot, self.fresh, StatusChange(event.seq, "fresh"))


def _add_status_change(snapshot: Snapshot, fact_ids: Iterable[str], status_change: StatusChange) -> None:
    snapshot.update_records(Fact, fact_ids, lambda fact: fact.add_status_change(status_change))
