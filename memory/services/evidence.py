"""Load the evidence attached to approvals and alerts."""

from collections.abc import Sequence

from memory.domain.alerts.records import Alert
from memory.domain.approvals.records import Approval
from memory.domain.evidence import Evidence, list_evidence_keys
from memory.storage.reader import Reader

MAX_LISTED = 1000


def load_evidence(
    reader: Reader, items: Sequence[Approval | Alert], limit: int = MAX_LISTED
) -> dict[str, list[Evidence]]:
    """Map each item's id to its latest `limit` evidence entries, oldest first."""
    entries: dict[str, list[Evidence]] = {item.id: [] for item in items}
    for entry in reader.get_records(Evidence, [key for item in items for key in list_evidence_keys(item, limit)]):
        entries[entry.item].append(entry)
    return entries
