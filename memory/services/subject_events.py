"""Identify the events that changed a subject, including those that do not name it.

The log is not indexed by subject, so they are found from the records that they changed.
"""

from collections.abc import Iterator
from typing import NamedTuple

from memory.domain.approvals.records import Approval
from memory.domain.leases.changes import WorkStatusChanged
from memory.domain.leases.records import Subject
from memory.domain.merges.records import Aliases
from memory.domain.records import PolicyRecord
from memory.domain.recovery.changes import TextsRedacted
from memory.services.schemas import MAX_PAGE_SIZE
from memory.storage.event_log import deserialize_event, filter_event_seqs, format_field_fragment, read_events_by_seq
from memory.storage.reader import Reader
from memory.storage.tag_index import list_seqs_with_tag


class SubjectEventFilter(NamedTuple):
    """An event matches if its body contains one of `fragments`, or its seq is in `seqs`."""

    fragments: list[str]
    seqs: set[int]


def build_subject_event_filter(reader: Reader, subject: str) -> SubjectEventFilter:
    """Return the filter for `subject` and all names that are merged with it."""
    names = reader.aliases.list_equivalent_names(subject)
    name_fragments = [format_field_fragment("subject", name) for name in names]
    approval_chunks = reader.scan_records(Approval, 0, MAX_PAGE_SIZE, subject=subject, status="void")
    void_approvals = [approval for chunk in approval_chunks for approval in chunk]
    seqs = {
        # A link from another subject's report can create the subject.
        *(record.seq for record in reader.get_records(Subject, names)),
        *_iterate_status_change_seqs(reader, names),
        *_iterate_merge_seqs(reader.aliases, names),
        *(approval.closure.seq for approval in void_approvals if approval.closure),
        *_iterate_policy_seqs(reader, names),
        *_iterate_redaction_seqs(reader, name_fragments),
    }
    # An action that was approved and then voided keeps the closure of its approval, so search for its id.
    id_fragments = [
        format_field_fragment("approval", approval.id) for approval in void_approvals if _was_approved(approval)
    ]
    return SubjectEventFilter([*name_fragments, *id_fragments], seqs)


def _was_approved(approval: Approval) -> bool:
    return approval.closure is not None and approval.closure.by is not None


def _iterate_status_change_seqs(reader: Reader, names: list[str]) -> Iterator[int]:
    """Yield the seqs at which a fact of `names`, or of a subject that was merged with them then, changed status."""
    for name in names:
        yield from reader.list_status_change_seqs(name)
    aliases = reader.aliases
    former_aliases = {
        alias
        for merge in aliases.history
        if merge.until is not None and _is_merged_into(aliases, merge.alias, names, merge.until - 1)
        for alias in aliases.as_of(merge.until - 1).list_merged_names(merge.alias)
    }
    for alias in former_aliases.difference(names):
        yield from (seq for seq in reader.list_status_change_seqs(alias) if _is_merged_into(aliases, alias, names, seq))


def _iterate_merge_seqs(aliases: Aliases, names: list[str]) -> Iterator[int]:
    for merge in aliases.history:
        if merge.alias in names or _is_merged_into(aliases, merge.alias, names, merge.since):
            yield from filter(None, (merge.since, merge.until))


def _is_merged_into(aliases: Aliases, alias: str, names: list[str], seq: int) -> bool:
    return aliases.as_of(seq).resolve_name(alias) in names


def _iterate_policy_seqs(reader: Reader, names: list[str]) -> Iterator[int]:
    """Yield the seqs of the policy changes that finished or reopened the work on one of `names`."""
    for event in map(deserialize_event, read_events_by_seq(reader.graph, reader.require_record(PolicyRecord).seqs[1:])):
        for change in event.changes:
            if isinstance(change, WorkStatusChanged) and {*change.finished, *change.reopened}.intersection(names):
                yield event.seq


def _iterate_redaction_seqs(reader: Reader, name_fragments: list[str]) -> Iterator[int]:
    """Yield the seqs of the redactions that changed a text of an event with one of `name_fragments`."""
    for stored_event in read_events_by_seq(reader.graph, list_seqs_with_tag(reader, "log.redacted")):
        for change in deserialize_event(stored_event).changes:
            if isinstance(change, TextsRedacted) and filter_event_seqs(
                reader.graph, list({seq for seq, _ in change.texts}), any_fragments=name_fragments
            ):
                yield stored_event.seq
