"""Find the events that changed an approval.

The log is not indexed by approval. Records hold most of the seqs, and a time or a lower bound for the others, so only
short ranges of the log are searched.
"""

from memory.domain.actions.records import Proposal
from memory.domain.approvals.records import DEFAULT_APPROVED_ACTION_MS, Approval
from memory.storage.event_log import find_event_seqs, find_seq_at_time, format_field_fragment
from memory.storage.reader import Reader

INITIAL_WINDOW_SIZE = 250
MAX_SEARCHED_EVENTS = 100_000
"""The limit on the length of one searched range."""

_REVIEW_FRAGMENTS = [format_field_fragment("change", tag) for tag in ("approval.voted", "action.edited")]


class ApprovalEventSearch:
    """`is_complete` becomes False if a search stops at MAX_SEARCHED_EVENTS."""

    def __init__(self, reader: Reader, approval: Approval, proposal: Proposal | None) -> None:
        self._reader, self._approval, self._proposal = reader, approval, proposal
        self._id_fragment = format_field_fragment("approval", approval.id)
        self._last_review_seq = approval.closure.seq if approval.closure else reader.seq
        self.is_complete = True

    def find_seqs(self) -> set[int]:
        approval, proposal = self._approval, self._proposal
        records = [approval, approval.closure, approval.reversal]
        seqs = {
            *(record.seq for record in records if record),
            *self._find_review_seqs(),
            *self._find_late_closure_seqs(),
        }
        if proposal:
            seqs |= {proposal.action[0], *(record.seq for record in (proposal.execution, proposal.outcome) if record)}
            seqs.update(self._find_replaced_outcome_seqs(proposal))
        return seqs

    def _find_review_seqs(self) -> list[int]:
        approval = self._approval
        seqs = [review.reason[0] for review in approval.reviews if review.reason]
        times = {review.at for review in approval.reviews if not review.reason}
        ranges = [seq_range for time in times for seq_range in self._list_ranges_at_time(time)]
        if self._may_have_unrecorded_reviews():
            later_versions = {
                vote.version for vote in approval.votes if vote.version >= approval.seq + MAX_SEARCHED_EVENTS
            }
            ranges += [(first_seq, self._last_review_seq) for first_seq in (approval.seq, *later_versions)]
        for first_seq, last_seq in ranges:
            searched_seq = min(last_seq, first_seq + MAX_SEARCHED_EVENTS - 1)
            self.is_complete &= searched_seq == last_seq
            seqs += find_event_seqs(
                self._reader.graph, first_seq, searched_seq, [self._id_fragment], MAX_SEARCHED_EVENTS, _REVIEW_FRAGMENTS
            )
        return seqs

    def _may_have_unrecorded_reviews(self) -> bool:
        """Return whether a vote or an edit before the closure may have no `Review`.

        0.1.0 stored none. Nor does a quorum of 1, where a vote can still meet only some of several requirements.
        """
        approval = self._approval
        if approval.quorum == 1:
            return len(approval.requirements) > 1 and any(rule.approvers for rule in approval.requirements)
        people = {*(vote.by for vote in approval.votes), *(self._proposal.editors if self._proposal else ())}
        return not people <= {review.by for review in approval.reviews}

    def _list_ranges_at_time(self, time: int) -> list[tuple[int, int]]:
        """Return the (first, last) seqs of the events at `time`. Each clock setback can repeat a time."""
        graph, setbacks = self._reader.graph, self._reader.head.setbacks
        first_seq, last_seq = self._approval.seq, self._last_review_seq
        starts = [first_seq, *(setback.seq for setback in setbacks if first_seq < setback.seq <= last_seq)]
        ends = [*(start - 1 for start in starts[1:]), last_seq]
        ranges = (
            (
                max(start, find_seq_at_time(graph, time - 1, end, setbacks) + 1),
                find_seq_at_time(graph, time, end, setbacks),
            )
            for start, end in zip(starts, ends, strict=True)
        )
        return [(first, last) for first, last in ranges if first <= last]

    def _find_late_closure_seqs(self) -> list[int]:
        """Find the event that voided or expired an approved action, whose `closure` is still that of its approval."""
        approval, closure = self._approval, self._approval.closure
        if approval.status not in ("void", "expired") or not (closure and closure.by) or approval.reversal:
            return []
        if approval.void_seq:
            return [approval.void_seq]
        expiry = approval.expires_at or closure.at + DEFAULT_APPROVED_ACTION_MS
        after_seq = self._find_seq_before(expiry, closure.seq) if approval.status == "expired" else closure.seq
        return self._find_next_change("approval.closed", after_seq, self._reader.seq)

    def _find_replaced_outcome_seqs(self, proposal: Proposal) -> list[int]:
        """Find the `unknown` outcome that a late report has replaced."""
        execution, outcome = proposal.execution, proposal.outcome
        if not (execution and outcome) or outcome.result == "unknown" or outcome.at < execution.due:
            return []
        if self._approval.is_automatic:
            return []
        return self._find_next_change(
            "action.outcome", self._find_seq_before(execution.due, execution.seq), outcome.seq
        )

    def _find_seq_before(self, deadline: int, min_seq: int) -> int:
        """Return a seq from `min_seq` on that precedes every later event whose time has reached `deadline`."""
        setbacks = self._reader.head.setbacks
        last_seq = next((setback.seq - 1 for setback in setbacks if setback.seq > min_seq), self._reader.seq)
        return max(min_seq, find_seq_at_time(self._reader.graph, deadline - 1, last_seq, setbacks))

    def _find_next_change(self, tag: str, after_seq: int, last_seq: int) -> list[int]:
        """Search forwards from `after_seq`, and return the matches in the first window that has a change `tag`."""
        fragment = f"{self._id_fragment},{format_field_fragment('change', tag)}"
        max_seq, window_size = min(last_seq, after_seq + MAX_SEARCHED_EVENTS), INITIAL_WINDOW_SIZE
        while after_seq < max_seq:
            window_end = min(max_seq, after_seq + window_size)
            if seqs := find_event_seqs(self._reader.graph, after_seq + 1, window_end, [fragment], window_size):
                return seqs
            after_seq, window_size = window_end, window_size * 2
        self.is_complete = False
        return []
