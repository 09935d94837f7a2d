"""Queries of approvals and alerts."""

import re
from collections.abc import Collection

from memory.domain.alerts.records import Alert
from memory.domain.approvals.records import Approval, ApprovalStatus
from memory.domain.leases.timeouts import get_effective_status
from memory.domain.policy import ApprovalKind
from memory.storage.snapshot import GraphSnapshot, sort_by_number
from memory.storage.tables import hash_name

_ITEM_ID = re.compile(r'"([aq][0-9a-f]{24})"')
_MATCH_PENDING_APPROVALS = "MATCH (n:Approval {status: 'pending'})"
_MATCH_OPEN_ALERTS = "MATCH (n:Alert {status: 'open'})"


class InboxQueries(GraphSnapshot):
    def list_live_approvals(self, kind: ApprovalKind) -> list[Approval]:
        return sort_by_number(self.query_records(Approval, "MATCH (n:Approval {kind: $kind, live: 1})", kind=kind))

    def list_open_alerts(self) -> list[Alert]:
        return self.query_records(Alert, _MATCH_OPEN_ALERTS)

    def list_urgent_alerts(self) -> list[Alert]:
        return self.query_records(Alert, f"{_MATCH_OPEN_ALERTS} WHERE n.urgent = 1")

    def list_open_item_ids(self, subjects: Collection[str], now: int) -> list[str]:
        queries = [
            f"UNWIND $names AS name MATCH (n:{label} {{subject: name, status: '{status}'}}) WITH n.key AS doc"
            for label, status in (("Approval", "pending"), ("Alert", "open"))
        ]
        approval_ids, alert_ids = self.read(queries, {"names": list(map(hash_name, subjects))})
        approvals = self.get_records(Approval, approval_ids)
        return [approval.id for approval in approvals if approval.get_status_at(now) == "pending"] + alert_ids

    def get_approval_status(self, approval: Approval) -> ApprovalStatus:
        return get_effective_status(self, approval, self.now)

    def list_new_inbox_items(self, after_seq: int) -> tuple[list[Approval], list[Alert]]:
        """Return the approvals opened after `after_seq`, and the urgent alerts whose value has changed after it."""
        queries = [f"MATCH (n:{label}) WHERE n.news > $after WITH n.doc AS doc" for label in ("Approval", "Alert")]
        approvals, alerts = self.read(queries, {"after": after_seq})
        return self.cache_records(Approval, approvals), self.cache_records(Alert, alerts)

    def list_items_in_events(self, first_seq: int) -> list[Approval | Alert]:
        """Return the approvals and alerts that the events from `first_seq` on name, in their current state."""
        query = "MATCH (e:Event) WHERE e.seq >= $first AND e.seq <= $last WITH e.body AS doc"
        bodies = self.query_docs(query, first=first_seq, last=self.seq)
        item_ids = {item_id for body in bodies for item_id in _ITEM_ID.findall(body)}
        self.prefetch_records((record_type, id_) for id_ in item_ids for record_type in (Approval, Alert))
        return [*self.get_records(Approval, item_ids), *self.get_records(Alert, item_ids)]

    def list_open_items(self) -> tuple[list[Approval], list[Alert]]:
        approvals, alerts = self.read_bulk(
            [f"{_MATCH_PENDING_APPROVALS} WITH n.doc AS doc", f"{_MATCH_OPEN_ALERTS} WITH n.doc AS doc"]
        )
        now = self.now
        pending = [
            approval
            for approval in self.cache_records(Approval, approvals)
            if get_effective_status(self, approval, now) == "pending"
        ]
        return pending, self.cache_records(Alert, alerts)
