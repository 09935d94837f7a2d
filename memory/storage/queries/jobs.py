"""Queries of background work: timeouts and language model jobs."""

from memory.domain.approvals.records import Approval
from memory.domain.leases.records import Subject
from memory.domain.llm_jobs.records import ChatTurn, LlmJob, Observation
from memory.storage import outage_tracker
from memory.storage.snapshot import GraphSnapshot

# 0.1.0 approved actions without an expiry. Indexing their default expiry would change the digest of an existing graph.
_SELECT_UNINDEXED_EXPIRIES = (
    "MATCH (n:Approval {kind: 'action', status: 'approved'}) WHERE n.expires IS NULL WITH n.doc AS doc"
)


class JobQueries(GraphSnapshot):
    def list_outages(self) -> list[tuple[int, int]]:
        self.validate_query(may_miss_changes=False)
        return outage_tracker.list_outages()

    def list_timeout_candidates(self, silent_before: int, now: int) -> tuple[list[Subject], list[Approval]]:
        """Return subjects with a lease silent since `silent_before` or earlier, and approvals expired by `now`."""
        subjects, approvals, unindexed = self.read(
            [
                "MATCH (n:Subject) WHERE n.quiet <= $quiet WITH n.doc AS doc",
                "MATCH (n:Approval) WHERE n.expires <= $now WITH n.doc AS doc",
                _SELECT_UNINDEXED_EXPIRIES,
            ],
            {"quiet": silent_before, "now": now},
        )
        overdue = [
            action for action in self.cache_records(Approval, unindexed) if action.get_status_at(now) == "expired"
        ]
        return self.cache_records(Subject, subjects), self.cache_records(Approval, approvals) + overdue

    def get_next_timer_values(self, silent_after: int, now: int) -> tuple[int | None, int | None]:
        """Return the earliest start of a silence after `silent_after`, and the earliest approval expiry after `now`."""
        queries = [
            "MATCH (n:Subject) WHERE n.quiet > $quiet WITH min(n.quiet) AS t WITH toString(t) AS doc",
            "MATCH (n:Approval) WHERE n.expires > $now WITH min(n.expires) AS t WITH toString(t) AS doc",
            _SELECT_UNINDEXED_EXPIRIES,
        ]
        [silence_start], [expiry], unindexed = self.read(queries, {"quiet": silent_after, "now": now})
        expiries = [int(expiry or 0), *(action.expiry or 0 for action in self.cache_records(Approval, unindexed))]
        return int(silence_start) if silence_start else None, min((at for at in expiries if at > now), default=None)

    def list_pending_llm_jobs(self) -> list[LlmJob]:
        """Return the unfinished LLM jobs. Chat turns come first, because a person is waiting for each."""
        queries = [f"MATCH (n:{label} {{pending: 1}}) WITH n.doc AS doc" for label in ("Turn", "Observation")]
        turns, observations = self.read(queries)
        jobs: list[LlmJob] = [*self.cache_records(ChatTurn, turns), *self.cache_records(Observation, observations)]
        return sorted(jobs, key=lambda job: (isinstance(job, Observation), job.n))
