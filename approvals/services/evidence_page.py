"""Arrange an evidence document for its page."""

from itertools import groupby
from typing import NamedTuple

from memory.domain.playbooks.content import PlaybookContent, parse_playbook_value
from memory.domain.reserved_names import PLAYBOOK_PREDICATE
from memory.services.evidence_sections.schemas import EvidenceDocument, EvidenceSnapshot


class SnapshotGroup(NamedTuple):
    """Consecutive snapshots with equal content. `captions` has one entry for each occasion on which it was read."""

    snapshot: EvidenceSnapshot
    captions: list[str]


def group_snapshots(document: EvidenceDocument) -> list[SnapshotGroup]:
    groups = groupby(document.evidence, key=lambda snapshot: snapshot.model_dump_json(exclude={"seq"}))
    return [
        SnapshotGroup(snapshots[0], [text for snapshot in snapshots for text in _list_captions(document, snapshot.seq)])
        for snapshots in (list(group) for _, group in groups)
    ]


def get_playbook_draft(document: EvidenceDocument) -> PlaybookContent | None:
    approval = document.approval
    return parse_playbook_value(approval.value) if approval.predicate == PLAYBOOK_PREDICATE else None


def _list_captions(document: EvidenceDocument, seq: int) -> list[str]:
    voters = dict.fromkeys(vote.actor["name"] for vote in document.votes if vote.read_seq == seq)
    occasions = [
        *(["When it was opened"] if seq == document.approval.seq else []),
        *(f"As {voter} saw it" for voter in voters),
        *(["When this record was issued"] if seq == document.seq else []),
    ]
    return [f"{occasion} (event {seq})" for occasion in occasions]
