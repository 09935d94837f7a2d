"""Queries of subjects and their leases."""

from memory.domain.leases.records import LeaseHistory, Subject
from memory.storage.queries.listing import ListingQueries
from memory.storage.snapshot import sort_by_number
from memory.storage.tables import WITHDRAWN

_MATCH_LEASED_SUBJECTS = "MATCH (n:Subject {leased: 1})"


class LeaseQueries(ListingQueries):
    def list_subjects(self, after_number: int = 0) -> list[Subject]:
        """Return the subjects with `n` above `after_number` that were listed at the snapshot's seq, except aliases."""
        subjects = self.query_in_windows(Subject, "true", after_number)
        return list(filter(self.is_subject_listed, subjects))

    def is_subject_listed(self, subject: Subject) -> bool:
        return subject.is_listed_at(self.seq) and subject.name not in self.aliases.targets

    def list_subject_names(self) -> list[str]:
        return self.read_bulk(["MATCH (n:Subject) WHERE n.n > 0 WITH n.name AS doc"])[0]

    def list_withdrawn_subject_names(self) -> list[str]:
        return self.read_bulk([f"MATCH (n:Subject {{free: {WITHDRAWN}}}) WITH n.name AS doc"])[0]

    def list_leased_subjects(self) -> list[Subject]:
        return sort_by_number(self.query_records(Subject, _MATCH_LEASED_SUBJECTS))

    def list_leased_subject_names(self) -> list[str]:
        return sorted(self.query_docs(f"{_MATCH_LEASED_SUBJECTS} WITH n.name AS doc"))

    def list_active_lease_histories(self) -> list[LeaseHistory]:
        """Return the histories of the lead leases that were active at the snapshot's seq."""
        return self.query_records(
            LeaseHistory, "MATCH (n:Tenure) WHERE n.until > $seq AND n.since <= $seq", seq=self.seq
        )
