"""Human-readable descriptions of events."""

from collections.abc import Iterator, Sequence
from datetime import tzinfo
from itertools import islice
from typing import NamedTuple

from memory.domain.actions import changes as action_changes
from memory.domain.alerts import changes as alert_changes
from memory.domain.approvals import changes as approval_changes
from memory.domain.approvals.decisions import VOID_CAUSE_MESSAGES
from memory.domain.events import Change, Event, TextIndex
from memory.domain.facts import changes as fact_changes
from memory.domain.facts import status_changes
from memory.domain.handovers import changes as handover_changes
from memory.domain.leases import changes as lease_changes
from memory.domain.llm_jobs import changes as llm_job_changes
from memory.domain.merges import changes as merge_changes
from memory.domain.policy import Policy
from memory.domain.recovery import changes as recovery_changes
from memory.domain.recovery.changes import LogRestored, TextsRedacted
from memory.domain.roster import changes as roster_changes
from memory.domain.scripts import changes as script_changes
from memory.domain.sources import subject_changes
from memory.domain.tenants import changes as tenant_changes
from memory.domain.tenants.changes import AccessChanged
from memory.services.facts import load_fact_views_by_id
from memory.services.formatting import (
    ACCESS_ACTION_TEMPLATES,
    LEASE_ENDING_DESCRIPTIONS,
    REASON_DESCRIPTIONS,
    describe_alert_kind,
    format_author,
    format_claim,
    format_slot,
    format_timestamp,
    format_value,
    get_significant_delay,
)
from memory.services.item_names import load_item_names
from memory.services.schemas import format_rfc3339
from memory.storage.reader import Reader

MAX_CHANGES = 30
MAX_QUOTE_LENGTH = 300


class DescribedEvent(NamedTuple):
    event: Event
    lines: list[str]


def describe_events(reader: Reader, events: Sequence[Event], *, with_ids: bool = False) -> list[DescribedEvent]:
    """Describe the first `MAX_CHANGES` changes of each of `events`, loading their facts in one batch.

    `with_ids` adds each approval's or alert's id in brackets, which a page renders as a link.
    """
    describer = _EventDescriber(reader, events, with_ids)
    return [DescribedEvent(event, describer.describe_event(event)) for event in events]


class _EventDescriber:
    def __init__(self, reader: Reader, events: Sequence[Event], with_ids: bool) -> None:
        changes = [change for event in events for change in event.changes[:MAX_CHANGES]]
        item_names = load_item_names(reader, set(filter(None, map(_get_item_id, changes))))
        self.item_names = {id_: f"{name} [{id_}]" if with_ids else name for id_, name in item_names.items()}
        fact_ids = {
            id_
            for change in changes
            if isinstance(change, fact_changes.BeliefChanged)
            for id_ in (change.fact, change.replaces)
        }
        self.facts = load_fact_views_by_id(reader, fact_ids)
        self.policy, self.is_exercise = reader.policy, reader.head.exercise_clock is not None

    def describe_event(self, event: Event) -> list[str]:
        lines = [line for change in islice(event.changes, MAX_CHANGES) for line in self._describe_change(event, change)]
        if len(event.changes) > MAX_CHANGES:
            lines.append("… and more changes.")
        return lines

    def _describe_change(self, event: Event, change: Change) -> Iterator[str]:
        item_name = self.item_names.get(_get_item_id(change) or "", "an item")
        if isinstance(change, fact_changes.ReportReceived):
            yield from self._describe_report(event, change)
        elif isinstance(change, fact_changes.BeliefChanged):
            yield from self._describe_belief_change(change, is_from_report=event.kind == "report.received")
        elif isinstance(change, AccessChanged):
            name, detail = ("" if text is None else event.texts[text].data for text in (change.name, change.detail))
            yield ACCESS_ACTION_TEMPLATES[change.action].format(name=name, detail=detail)
            if get_significant_delay(change.changed_at, event.at) and not self.is_exercise:
                yield (
                    f"That was at {format_timestamp(change.changed_at, self.policy.time_zone)}, and "
                    f"could not be logged then."
                )
        elif (
            line := _describe_work_change(event, change, self.policy.time_zone)
            or _describe_inbox_change(event, change, item_name, self.policy)
            or _describe_status_change(event, change, self.policy.time_zone)
            or _describe_action_change(event, change, item_name)
            or _describe_roster_change(event, change, self.policy)
            or _describe_llm_job_change(event, change)
            or _describe_tenant_change(event, change)
        ):
            yield line

    def _describe_report(self, event: Event, report: fact_changes.ReportReceived) -> Iterator[str]:
        claims = [
            format_claim(self.policy, claim.predicate, format_value(event.texts[claim.value].data, MAX_QUOTE_LENGTH))
            + (f" (not believed: {REASON_DESCRIPTIONS[claim.reason]})" if claim.reason else "")
            for claim in report.claims
        ]
        source = f", from {report.source}" if report.source else ""
        yield f"{report.writer} reported{source}: {'; '.join(claims) or 'a note'}.{_quote_text(event, report.note)}"
        if report.reuse_index:
            yield "The report's id had been used before, for other content."
        if report.clock_suspect:
            yield "The time that it claims is implausible."

    def _describe_belief_change(self, change: fact_changes.BeliefChanged, *, is_from_report: bool) -> Iterator[str]:
        new_fact, old_fact = self.facts.get(change.fact or ""), self.facts.get(change.replaces or "")
        before, after = (
            format_value(fact.value, MAX_QUOTE_LENGTH) if fact else "unknown" for fact in (old_fact, new_fact)
        )
        # For a first belief, the report's line already states the new value.
        if before != after and (fact := old_fact or (None if is_from_report else new_fact)):
            yield f"Belief in {format_slot(self.policy, fact.predicate, fact.subject)}: {before} → {after}."


def _describe_lease_end(event: Event, change: lease_changes.LeaseEnded, zone: tzinfo) -> str:
    is_taken_off = change.ending == "released" and event.actor.kind == "person"
    cause = f"{event.actor.name} took it off" if is_taken_off else f"it {LEASE_ENDING_DESCRIPTIONS[change.ending]}"
    line = f"{change.holder} is no longer on {change.subject}: {cause}."
    if change.silent_since is None:
        return line
    return f"{line} It had not been heard since {format_timestamp(change.silent_since, zone, event.at)}."


def _describe_work_change(event: Event, change: Change, zone: tzinfo) -> str | None:
    match change:
        case lease_changes.AttemptCounted(subject, failure_count, note):
            return f"Attempt {failure_count} at {subject} failed.{_quote_text(event, note)}" if failure_count else None
        case lease_changes.LeaseGranted(subject, holder, "lead", epoch):
            return f"{holder} took charge of {subject}, at epoch {epoch}."
        case lease_changes.LeaseGranted(subject, holder):
            return f"{holder} joined {subject} in support."
        case lease_changes.LeaseEnded():
            return _describe_lease_end(event, change, zone)
        case lease_changes.CheckedIn(agent, _, rest_until, note=note):
            rest = f", and is resting until {format_timestamp(rest_until, zone, event.at)}" if rest_until else ""
            return f"{agent} checked in{rest}.{_quote_text(event, note)}"
        case lease_changes.RestEnded(_, holder):
            return f"{holder} is no longer resting."
        case lease_changes.WelfareChanged(_, holder, welfare):
            state = {"green": "in contact again", "amber": "overdue (amber)", "red": "silent (red)"}[welfare]
            return f"{holder} is {state}."
        case handover_changes.HandoverOffered(holder=holder, to=recipient):
            return f"{holder} offered to hand over to {recipient}."
        case handover_changes.HandoverAccepted():
            return "Read the handover back correctly."
        case handover_changes.ReadBackRefused(_, code, fields):
            return f"A read-back was refused ({', '.join(fields) or code})."
        case merge_changes.SubjectsMerged(alias, target_subject):
            return f"{alias} is now another name for {target_subject}."
        case merge_changes.MergeUndone(alias):
            return f"{alias} is a subject of its own again."
        case merge_changes.LeaseMoved(holder, _, target, epoch):
            return f"{holder} carries on at {target}, at epoch {epoch}."
        case lease_changes.WaitRestarted(_, holder):
            return f"The wait for {holder} starts again."
    return None


def _get_item_id(change: Change) -> str | None:
    """Return the id of the approval or alert that the description of `change` names."""
    match change:
        case (
            approval_changes.ApprovalOpened(id=item_id)
            | approval_changes.VoteCast(approval=item_id)
            | approval_changes.ApprovalClosed(approval=item_id)
            | approval_changes.DecisionReversed(approval=item_id)
            | approval_changes.DecisionRefused(approval=str(item_id))
            | action_changes.ActionExecuted(approval=item_id)
            | action_changes.OutcomeRecorded(approval=item_id)
            | alert_changes.AlertAcknowledged(alert=item_id)
            | alert_changes.AlertSnoozed(alert=item_id)
            | alert_changes.AlertResolved(alert=item_id)
        ):
            return item_id
    return None


def _describe_inbox_change(event: Event, change: Change, item_name: str, policy: Policy) -> str | None:
    match change:
        case approval_changes.ApprovalOpened(reason=reason) if any(
            isinstance(other, action_changes.RulesEvaluated) and other.decision != "ask" for other in event.changes
        ):
            return None if reason is None else f"Its note:{_quote_text(event, reason)}"
        case approval_changes.ApprovalOpened(reason=reason):
            return f"A person is asked to decide {item_name}.{_quote_text(event, reason)}"
        case approval_changes.VoteCast(assign_to=team) if event.changes[0] is change:
            choice = f", giving it to {team}" if team else ""
            return f"Approved {item_name}{choice}; more approvals are needed.{_quote_text(event, change.reason)}"
        case approval_changes.ApprovalClosed(void_cause=cause) if cause:
            return f"Void, since {policy.apply_vocabulary(VOID_CAUSE_MESSAGES[cause])}: {item_name}."
        case approval_changes.ApprovalClosed(status="expired"):
            return f"Expired: {item_name}."
        case approval_changes.DecisionReversed(_, reason):
            return f"Reversed the decision on {item_name}.{_quote_text(event, reason)}"
        case approval_changes.ApprovalClosed(status=status, reason=reason):
            return f"{status.capitalize()} {item_name}.{_quote_text(event, reason)}"
        case approval_changes.DecisionRefused(decision=decision, code=code, reason=reason):
            refusal = f"and was refused ({code.replace('_', ' ')})"
            return f"Tried to {decision} {item_name}, {refusal}.{_quote_text(event, reason)}"
        case alert_changes.AlertRaised(_, kind, urgent):
            return f"{'Urgent alert' if urgent else 'Alert'}: {describe_alert_kind(policy, kind)}."
        case alert_changes.AlertAcknowledged():
            return f"Acknowledged {item_name}."
        case alert_changes.AlertSnoozed():
            return f"Snoozed {item_name}."
        case alert_changes.AlertResolved(outcome=outcome):
            return f"Resolved {item_name}.{_quote_text(event, outcome)}"
        case alert_changes.AlertActionRefused(code=code, outcome=outcome):
            return f"Tried to deal with an alert, and was refused ({code}).{_quote_text(event, outcome)}"
    return None


def _describe_status_change(event: Event, change: Change, zone: tzinfo) -> str | None:
    match change:
        case status_changes.FactsPromoted(promoted):
            return f"Promoted {_format_fact_count(promoted)}."
        case status_changes.FactsRejected(rejected):
            return f"Rejected {_format_fact_count(rejected)}."
        case status_changes.FactsReopened(reopened):
            return f"Put {_format_fact_count(reopened)} back in the quarantine."
        case status_changes.FactsQuarantined(quarantined):
            return f"Held back {_format_fact_count(quarantined)}, which cannot be believed without a new review."
        case status_changes.FactRetracted(_, reason):
            return f"Retracted a fact.{_quote_text(event, reason)}"
        case status_changes.SourceRevoked(source, reason, since, revoked):
            start = "" if since is None else f" from {format_timestamp(since, zone, event.at)} on"
            return f"Revoked {source}{start}, and with it {_format_fact_count(revoked)}.{_quote_text(event, reason)}"
        case status_changes.SourceReinstated(source, reason, reinstated):
            return f"Reinstated {source}, and with it {_format_fact_count(reinstated)}.{_quote_text(event, reason)}"
        case subject_changes.SubjectsWithdrawn(names):
            return f"Empty subjects taken off the board: {len(names):,}."
        case subject_changes.SubjectsRestored(names):
            return f"Subjects put back on the board: {len(names):,}."
        case status_changes.FactsRevokedOnArrival(revoked):
            return f"{_format_fact_count(revoked)} arrived under a revocation."
        case status_changes.StalenessChanged(stale, fresh):
            transitions = ((stale, "turned stale"), (fresh, "stopped being stale"))
            return " ".join(f"{_format_fact_count(ids)} {description}." for ids, description in transitions if ids)
    return None


def _describe_action_change(event: Event, change: Change, item_name: str) -> str | None:
    match change:
        case action_changes.ActionProposed(proposer=proposer, action=action, is_tool_call=True):
            return f"{proposer} asked to call a tool.{_quote_text(event, action)}"
        case action_changes.RulesEvaluated(_, decision, policy_seq, rules, _, _, error):
            verb = {"allow": "Allowed", "deny": "Denied", "ask": "Sent to a person"}[decision]
            cause = f"by the rule “{'”, “'.join(rules)}”" if rules else "since no rule decides it"
            return f"{verb} {cause}, under the policy of event {policy_seq}.{_quote_text(event, error)}"
        case action_changes.ActionProposed(proposer=proposer, action=action):
            return f"{proposer} proposed an action.{_quote_text(event, action)}"
        case action_changes.ActionEdited(_, action, _, None):
            return f"Edited the action.{_quote_text(event, action)}"
        case action_changes.ActionEdited(_, action, _, claims, retracts):
            values = [
                (
                    f"{claim.predicate} of {claim.subject} = "
                    f"{format_value(event.texts[claim.value].data, MAX_QUOTE_LENGTH)}"
                )
                for claim in claims or ()
            ]
            retraction = f", and retracts {_format_fact_count(retracts)}" if retracts else ""
            effects = f"Its execution records {'; '.join(values) or 'no claim'}{retraction}."
            return f"Edited the action.{_quote_text(event, action)} {effects}"
        case action_changes.ActionExecuted(epoch=epoch):
            return f"Executed {item_name}{f', at epoch {epoch}' if epoch else ''}."
        case action_changes.ExecutionRefused(action=action, code=code):
            return (
                f"Tried to execute an action, and was refused ({code.replace('_', ' ')}).{_quote_text(event, action)}"
            )
        case action_changes.OutcomeRecorded(_, result, note):
            return f"The outcome of {item_name}: {result}.{_quote_text(event, note)}"
    return None


def _describe_roster_change(event: Event, change: Change, policy: Policy) -> str | None:
    match change:
        case roster_changes.CallLogged(agent, note):
            return f"Tried to reach {agent}.{_quote_text(event, note)}"
        case roster_changes.AgentPaused(agent, reason):
            return f"Paused {agent}.{_quote_text(event, reason)}"
        case roster_changes.AgentResumed(agent):
            return f"Resumed {agent}."
        case roster_changes.RollCalled():
            return policy.apply_vocabulary("Started a roll call.")
        case roster_changes.ShiftTaken(version):
            return f"Took over the shift, having read the brief up to event {version}."
    return None


def _describe_llm_job_change(event: Event, change: Change) -> str | None:
    match change:
        case llm_job_changes.ObservationReceived(writer=writer, text=text):
            return f"{writer} sent a text to be read.{_quote_text(event, text)}"
        case llm_job_changes.ObservationExtracted(author=author):
            return f"The text was read by {author.model}." if author.model else "No model read the text."
        case llm_job_changes.TurnAsked(task=task, question=question):
            return f"Asked {'the assistant' if task == 'ask' else f'the crew to {task}'}.{_quote_text(event, question)}"
        case llm_job_changes.TurnAnswered(_, author, answer):
            return f"Answered by {format_author(author)}.{_quote_text(event, answer)}"
    return None


def _describe_tenant_change(event: Event, change: Change) -> str | None:
    match change:
        case tenant_changes.ImportStarted(source, file):
            return f"Began an import, as {source}.{_quote_text(event, file)}"
        case tenant_changes.TenantOpened():
            return "Opened this tenant."
        case recovery_changes.ClockSetBack(previous_at):
            return f"The server's clock was set back, from {format_rfc3339(previous_at)}."
        case LogRestored():
            return "The log was restored from a copy. Events after the one before this may have been lost."
        case TextsRedacted(texts, count=count):
            count = len(texts) if count is None else count
            return f"Redacted {count:,} text{'s' * (count != 1)}."
        case tenant_changes.PolicySet():
            return "Set the policy."
        case tenant_changes.AgentRegistered(name, role, trust):
            return f"Added the agent {name}, as {role}, with trust {trust:g}."
        case tenant_changes.TrustSet(source, trust):
            return f"Set the trust of {source} to {trust:g}."
        case script_changes.ScriptLoaded(name):
            return f"Loaded the {name} exercise."
        case script_changes.PlaybackToggled(playing):
            return "Played the exercise." if playing else "Paused the exercise."
        case script_changes.StepFinished(checks):
            return (
                f"Finished a step of the exercise: {sum(passed for _, passed in checks)} of {len(checks)} checks hold."
            )
        case script_changes.RadioToggled(team, queued):
            return f"{team}'s radio is {'back' if queued is None else 'cut'}."
        case script_changes.ClockAdvanced():
            return "Moved the exercise's clock on."
    return None


def _quote_text(event: Event, text: TextIndex | None) -> str:
    return "" if text is None else f" “{format_value(event.texts[text].data, MAX_QUOTE_LENGTH)}”"


def _format_fact_count(ids: Sequence[str]) -> str:
    return "1 fact" if len(ids) == 1 else f"{len(ids):,} facts"
