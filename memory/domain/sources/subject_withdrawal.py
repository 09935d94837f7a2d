"""Withdrawing the subjects that a revoked import leaves empty. They keep their history, but are no longer listed."""

from collections.abc import Iterable, Sequence

from memory.domain.facts.records import Fact, Receipt
from memory.domain.facts.report_payload import build_row_id
from memory.domain.leases.records import Subject
from memory.domain.snapshot import Snapshot
from memory.domain.sources.records import Source
from memory.domain.sources.subject_changes import SubjectsRestored, SubjectsWithdrawn
from memory.domain.transaction import Transaction
from memory.domain.values import join_key


def withdraw_empty_subjects(transaction: Transaction, source: Source, source_facts: Sequence[Fact]) -> None:
    """Withdraw the subjects of the revoked import `source` that have no unrevoked fact, lease, merge or unread note.

    `source_facts` are all facts of `source`, in their current state.
    """
    snapshot = transaction.snapshot
    listed_names = _list_names_without_claims(snapshot, source, _collect_names(source_facts))
    names = listed_names | _collect_names(source_facts)
    facts = [*source_facts, *snapshot.list_facts_by_other_writers(names, source.name)]
    retained_names = {
        *_collect_names(fact for fact in facts if not fact.is_revoked),
        *snapshot.aliases.targets,
        *snapshot.aliases.targets.values(),
        *(alert.subject for alert in snapshot.list_open_alerts() if alert.kind == "unread_note"),
    }
    fact_seqs = {fact.seq for fact in facts}
    empty_names = tuple(
        subject.name
        for subject in snapshot.get_records(Subject, sorted(names - retained_names))
        # A subject that was not created with a fact or by this import is still listed by its creator.
        if subject.seq in fact_seqs or subject.name in listed_names or subject.withdrawal_seqs
        if not (subject.is_withdrawn or subject.leases or subject.epoch)
    )
    if empty_names:
        transaction.record_change(SubjectsWithdrawn(empty_names))


def restore_subjects(transaction: Transaction, source: Source, reinstated_facts: Iterable[Fact]) -> None:
    """Restore the withdrawn subjects that `reinstated_facts` or the rows of the revoked `source` refer to."""
    snapshot = transaction.snapshot
    if not snapshot.head.withdrawal_seq:
        return
    names = _collect_names(reinstated_facts)
    if source.kind == "import":
        names |= _list_names_without_claims(snapshot, source, names)
    if withdrawn_names := tuple(s.name for s in snapshot.get_records(Subject, sorted(names)) if s.is_withdrawn):
        transaction.record_change(SubjectsRestored(withdrawn_names))


def _collect_names(facts: Iterable[Fact]) -> set[str]:
    return {name for fact in facts for name in (fact.subject, fact.target) if name}


def _list_names_without_claims(snapshot: Snapshot, source: Source, names_with_claims: set[str]) -> set[str]:
    """Return the subjects for which the import `source` has a revoked row with only an id."""
    keys = [
        join_key(source.name, build_row_id(name))
        for name in snapshot.list_subject_names()
        if name not in names_with_claims
    ]
    return {receipt.subject for receipt in snapshot.get_records(Receipt, keys) if source.is_revoked_at(receipt.at)}
