"""Detect changes to the items that an answer cites. Changes are computed on read, so they are never out of date."""

from collections.abc import Sequence

from memory.domain.alerts.records import Alert
from memory.domain.approvals.records import Approval
from memory.domain.facts.records import Belief, Fact
from memory.domain.leases.records import Subject
from memory.domain.llm_jobs.records import Citation
from memory.services.beliefs import build_belief_views, get_beliefs_by_fact_id
from memory.services.facts import build_fact_views
from memory.services.formatting import describe_alert_kind, format_claim, format_status, format_value
from memory.services.leases import list_live_leases
from memory.storage.reader import Reader

MAX_VALUE_CHARS = 80
MAX_LISTED_CLAIMS = 5
PAST_STATE = "past"
"""Citation state of a fact read as of a past time. Such a citation never changes."""


def get_fact_state(status: str, stale: bool) -> str:
    return "stale" if stale and status == "active" else status


class CitationChangeDetector:
    """Compares the recorded state of each citation with the state in `reader`."""

    def __init__(self, reader: Reader, citations: Sequence[Citation]) -> None:
        def get_cited_ids(kind: str) -> set[str]:
            return {citation.id for citation in citations if citation.kind == kind}

        self.reader = reader
        subjects = map(reader.aliases.resolve_name, get_cited_ids("lead"))
        for kind, keys in ((Approval, get_cited_ids("approval")), (Alert, get_cited_ids("alert")), (Subject, subjects)):
            reader.prefetch_records((kind, key) for key in keys)
        facts = reader.get_records(Fact, get_cited_ids("fact"))
        self.facts = {view.id: view for view in build_fact_views(reader, facts)}
        self.beliefs_by_fact_id = get_beliefs_by_fact_id(reader, facts)
        self.subject_beliefs = reader.list_beliefs_by_subject(
            {reader.aliases.resolve_name(name) for name in get_cited_ids("subject")}
        )
        approvals, alerts = reader.list_open_items() if get_cited_ids("inbox") else ([], [])
        self.inbox_seqs = [*(approval.seq for approval in approvals), *(alert.changed_seq for alert in alerts)]

    def describe_change(self, citation: Citation) -> str | None:
        """Return a sentence that describes how the cited item has changed, or None if it has not."""
        match citation.kind:
            case "fact":
                return self._describe_fact_change(citation)
            case "approval":
                approval = self.reader.require_record(Approval, citation.id)
                status = self.reader.get_approval_status(approval)
                has_changed = status != citation.state
                return f"The {approval.kind} request on {approval.subject} is now {status}." if has_changed else None
            case "alert":
                alert = self.reader.require_record(Alert, citation.id)
                subject_suffix = f" on {alert.subject}" if alert.subject else ""
                closure = alert.closure
                description = describe_alert_kind(self.reader.policy, alert.kind)
                return f"{closure.by} has resolved the alert{subject_suffix}: {description}." if closure else None
            case "lead":
                subject = self.reader.require_record(Subject, self.reader.aliases.resolve_name(citation.id))
                lead = next(
                    (lease.holder for lease in list_live_leases(self.reader, subject) if lease.role == "lead"), ""
                )
                return f"{lead or 'Nobody'} is now in charge of {citation.id}." if lead != citation.state else None
            case "subject":
                return self._describe_new_beliefs(citation)
            case "inbox":
                count = sum(seq > int(citation.state) for seq in self.inbox_seqs)
                return f"The inbox has news: {count} item{'s' * (count > 1)}." if count else None

    def _describe_new_beliefs(self, citation: Citation) -> str | None:
        """Describe beliefs in slots that were empty when cited, since the answer implied that they were unknown."""
        canonical_name = self.reader.aliases.resolve_name(citation.id)
        changed_beliefs = [
            belief
            for belief in self.subject_beliefs
            if belief.subject == canonical_name and belief.value and belief.value_since > int(citation.state)
        ]
        past_beliefs = Reader(self.reader.graph.name, int(citation.state)).get_records(
            Belief, [belief.key for belief in changed_beliefs]
        )
        unknown_keys = {belief.key for belief in past_beliefs if not belief.value}
        new_beliefs = build_belief_views(
            self.reader, [belief for belief in changed_beliefs if belief.key in unknown_keys]
        )
        claims = [
            format_claim(self.reader.policy, belief.predicate, format_value(belief.value, MAX_VALUE_CHARS))
            for belief in new_beliefs[:MAX_LISTED_CLAIMS]
        ]
        overflow_suffix = f"; and {len(new_beliefs) - len(claims)} more" * (len(new_beliefs) > len(claims))
        return f"Newly believed of {citation.id}: {'; '.join(claims)}{overflow_suffix}." if new_beliefs else None

    def _describe_fact_change(self, citation: Citation) -> str | None:
        fact, belief = self.facts[citation.id], self.beliefs_by_fact_id.get(citation.id)
        if citation.state in (get_fact_state(fact.status, fact.stale), PAST_STATE):
            return None
        claim = format_claim(
            self.reader.policy, fact.predicate, format_value(fact.value, MAX_VALUE_CHARS), fact.subject
        )
        belief_sentence = (
            f" It is now {format_value(belief.value, MAX_VALUE_CHARS)}." if belief and fact.status != "active" else ""
        )
        return f"“{claim}” is {format_status(fact.status, fact.stale)}.{belief_sentence}"
