"""Load what is displayed about inbox items, with a fixed number of queries."""

from collections.abc import Iterable, Sequence

from memory.domain.alerts.records import Alert
from memory.domain.approvals.records import Approval
from memory.domain.facts.records import Belief, Fact
from memory.domain.sources.records import Source
from memory.services.alerts import AlertView, build_alert_views
from memory.services.approvals import ApprovalView, build_approval_views
from memory.services.beliefs import BeliefView, build_belief_views, get_beliefs_by_fact_id
from memory.services.facts import FactView, build_fact_views
from memory.services.inbox_entries import InboxItem
from memory.services.sources import build_source_views
from memory.storage.reader import Reader

RECENT_EVIDENCE_COUNT = 3


class ItemData:
    """The views of `items`, each with its latest `evidence_limit` entries, and of the records that those name.

    If `evidence_reader` is given, facts and beliefs are read from it, to show the state that a reviewer saw.
    `beliefs` maps a fact's id to the belief in its slot.
    """

    def __init__(
        self,
        reader: Reader,
        items: Sequence[InboxItem],
        evidence_limit: int = RECENT_EVIDENCE_COUNT,
        evidence_reader: Reader | None = None,
    ) -> None:
        self.reader, self.evidence_reader = reader, evidence_reader or reader
        alerts = build_alert_views(reader, [item for item in items if isinstance(item, Alert)], evidence_limit)
        self.alerts = {view.id: view for view in alerts}
        approvals = reader.get_records(Approval, {id_ for view in alerts for id_ in view.approvals})
        approvals += [item for item in items if isinstance(item, Approval) and item not in approvals]
        self.approvals = {view.id: view for view in build_approval_views(reader, approvals, evidence_limit)}

        promotions = [view for view in self.approvals.values() if view.kind == "promote"]
        views: list[ApprovalView | AlertView] = [*promotions, *alerts]
        facts = self.evidence_reader.get_records(Fact, {fact_id for view in views for fact_id in view.facts})
        self.facts = {view.id: view for view in build_fact_views(self.evidence_reader, facts)}
        self.beliefs = get_beliefs_by_fact_id(self.evidence_reader, facts)

        names = {silence.team for view in alerts for silence in view.teams}
        names |= {view.proposer for view in self.approvals.values() if view.proposer}
        self.teams = {view.name: view for view in build_source_views(reader, reader.get_records(Source, names))}

        # The grave beliefs that the loaded evidence may omit.
        subjects = {
            view.subject
            for view in alerts
            if view.subject and view.kind == "grave_believed" and view.count > RECENT_EVIDENCE_COUNT
        }
        beliefs = self.evidence_reader.list_beliefs_by_subject(subjects) if subjects else []
        is_critical_value = self.evidence_reader.policy.is_critical_value
        self.grave_beliefs = build_belief_views(
            self.evidence_reader,
            [belief for belief in beliefs if belief.value and is_critical_value(belief.predicate, belief.value)],
        )

    def list_alerts(self, items: Iterable[InboxItem]) -> list[AlertView]:
        """Return the views of the alerts among `items`: grave ones first, then other urgent ones."""
        alerts = (self.alerts[item.id] for item in items if item.id in self.alerts)
        return sorted(alerts, key=lambda alert: (not alert.kind.startswith("grave"), not alert.urgent))

    def list_approvals(self, items: Iterable[InboxItem]) -> list[ApprovalView]:
        return [self.approvals[item.id] for item in items if item.id in self.approvals]

    def list_facts(self, view: ApprovalView | AlertView) -> list[FactView]:
        """Return the loaded evidence of `view`, oldest first."""
        return [self.facts[fact_id] for fact_id in view.facts if fact_id in self.facts]

    def list_grave_beliefs(self, alerts: Sequence[AlertView]) -> list[BeliefView]:
        """Return the grave beliefs that `alerts`, which share a subject, are about."""
        beliefs = [belief for belief in self.grave_beliefs if belief.subject == alerts[0].subject]
        beliefs += (self.beliefs[id_] for alert in alerts for id_ in alert.facts if id_ in self.beliefs)
        return list({belief.fact: belief for belief in beliefs if belief.grave}.values())

    def has_belief_changed_since(self, fact: FactView) -> bool:
        """Return whether the believed value in the slot of `fact` has changed since `fact` arrived."""
        belief = self.evidence_reader.get_record(Belief, self.evidence_reader.require_record(Fact, fact.id).slot)
        return belief is not None and belief.value_since > fact.seq
