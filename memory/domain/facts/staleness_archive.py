"""Moves a fact's old "stale" and "fresh" status changes into `StalenessArchive` records, so that the fact stays small.

The fact keeps one "archived" change, which links to the root of a tree of archives. Facts whose staleness changed in
the same events share their archives.
"""

from collections.abc import Collection, Iterable, Sequence
from functools import cache
from operator import attrgetter
from typing import Final

from msgspec.structs import replace

from memory.domain.facts.records import Fact, StalenessArchive, StatusChange, StatusHistory
from memory.domain.snapshot import Snapshot
from memory.domain.values import compute_digest, encode_canonical_json

CHANGES_PER_ARCHIVE = 8
"""Replay depends on this value, so it must not change."""

_ARCHIVABLE_KINDS: Final = ("stale", "fresh", "archived")


def is_archiving_due(history: StatusHistory) -> bool:
    return (
        len(history) >= CHANGES_PER_ARCHIVE
        and sum(change.kind in ("stale", "fresh") for change in history) >= CHANGES_PER_ARCHIVE
    )


def archive_staleness(snapshot: Snapshot, seq: int, fact_ids: Iterable[str]) -> None:
    """Archive the staleness of those of `fact_ids` that are due. The event `seq` must then give each a new change."""

    @cache
    def archive_changes(changes: StatusHistory) -> StatusChange:
        entries, level = _inline_archives(snapshot, changes, root_keys), 0
        while len(group := tuple(entry for entry in entries if entry.level == level)) >= CHANGES_PER_ARCHIVE:
            level += 1
            entries = (
                *(entry for entry in entries if entry.level >= level),
                _store_archive(snapshot, seq, group, level),
            )
        return _store_archive(snapshot, seq, entries, 0)

    facts = [fact for fact in snapshot.get_records(Fact, fact_ids) if is_archiving_due(fact.status_changes)]
    root_keys = _collect_archive_keys(change for fact in facts for change in fact.status_changes)
    snapshot.prefetch_records((StalenessArchive, key) for key in root_keys)
    for fact in facts:
        link = archive_changes(tuple(change for change in fact.status_changes if change.kind in _ARCHIVABLE_KINDS))
        other_changes = (change for change in fact.status_changes if change.kind not in _ARCHIVABLE_KINDS)
        snapshot.update_record(replace(fact, status_changes=_sort_by_seq([*other_changes, link])))


def load_complete_histories(snapshot: Snapshot, histories: Sequence[StatusHistory]) -> Sequence[StatusHistory]:
    """Return `histories` with each "archived" change replaced by the changes that it stands for."""
    while keys := _collect_archive_keys(change for history in histories for change in history):
        snapshot.prefetch_records((StalenessArchive, key) for key in keys)
        histories = [_inline_archives(snapshot, history, keys) for history in histories]
    return histories


def load_past_staleness(snapshot: Snapshot, facts: Sequence[Fact], seq: int) -> Sequence[Fact]:
    """Return `facts`, which are rewound to `seq`, with enough archived changes for `is_stale` to be correct."""
    while keys := _collect_archive_keys(fact.find_last_change(*_ARCHIVABLE_KINDS) for fact in facts):
        snapshot.prefetch_records((StalenessArchive, key) for key in keys)
        facts = [
            replace(fact, status_changes=_inline_archives(snapshot, fact.status_changes, keys)).as_of(seq)
            for fact in facts
        ]
    return facts


def _collect_archive_keys(changes: Iterable[StatusChange | None]) -> set[str]:
    return {change.by for change in changes if change and change.kind == "archived" and change.by}


def _inline_archives(snapshot: Snapshot, history: StatusHistory, keys: Collection[str]) -> StatusHistory:
    """Replace each link in `history` to one of the archives `keys` with that archive's changes."""
    changes: list[StatusChange] = []
    for change in history:
        if change.kind == "archived" and change.by and change.by in keys:
            changes += snapshot.require_record(StalenessArchive, change.by).changes
        else:
            changes.append(change)
    return _sort_by_seq(changes)


def _store_archive(snapshot: Snapshot, seq: int, changes: StatusHistory, level: int) -> StatusChange:
    """Create the archive of `changes`, unless the event `seq` has created it for another fact, and return its link."""
    archive = StalenessArchive(compute_digest(encode_canonical_json([seq, changes]).decode()), changes)
    if not snapshot.records.get((StalenessArchive, archive.key)):
        snapshot.create_record(archive)
    return StatusChange(changes[0].seq, "archived", archive.key, level=level)


def _sort_by_seq(changes: Iterable[StatusChange]) -> StatusHistory:
    return tuple(sorted(changes, key=attrgetter("seq")))
