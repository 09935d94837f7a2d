"""The evidence attached to an inbox item, which is an approval or an alert."""

from memory.domain.alerts.records import Alert
from memory.domain.approvals.records import Approval
from memory.domain.records import Record
from memory.domain.values import join_key


class Evidence(Record, frozen=True):
    """Entry `n` in the evidence of an approval or alert: a fact, a report's note, a team's silence, or an action."""

    item: str
    n: int
    seq: int
    at: int
    fact: str | None = None
    note: int | None = None
    team: str | None = None
    subject: str | None = None
    approval: str | None = None

    @property
    def key(self) -> str:
        return join_key(self.item, str(self.n))


def list_evidence_keys(item: Approval | Alert, limit: int | None = None) -> list[str]:
    first_index = 0 if limit is None else max(0, item.evidence_count - limit)
    return [join_key(item.id, str(index)) for index in range(first_index, item.evidence_count)]
