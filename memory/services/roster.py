"""List teams, and record roll calls, contact attempts, pauses and shift changes."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import IntEnum, auto
from functools import partial

from pydantic import BaseModel

from memory.domain.errors import NotFoundError
from memory.domain.leases.silence import TeamSilence, find_team_silence
from memory.domain.names import Name
from memory.domain.policy import Policy
from memory.domain.roster import rules as roster_rules
from memory.domain.roster.records import RollCall
from memory.domain.sources.records import Source
from memory.services import sources
from memory.services.caller import COORDINATORS, Caller
from memory.services.formatting import format_timestamp
from memory.services.leases import LeaseView, list_live_leases
from memory.services.routes import route
from memory.services.schemas import FreeText, InputSchema, OutputTime, UnsignedInt, Written


class Urgency(IntEnum):
    """Why a team or a lease needs a coordinator's attention, most urgent first."""

    MISSING = auto()
    OVERDUE = auto()
    UNACKNOWLEDGED = auto()
    FINISHED = auto()
    NONE = auto()


_URGENCY_BY_WELFARE = {"red": Urgency.MISSING, "amber": Urgency.OVERDUE}


class AboutAgent(InputSchema):
    agent: Name
    note: FreeText | None = None


class ShiftIn(InputSchema):
    version: UnsignedInt


class RollCallView(BaseModel):
    at: OutputTime
    by: str
    answered: list[str]
    missing: list[str]


@dataclass(frozen=True)
class Team:
    """An agent with its leases, most urgent first. `rest_until` is set only while it has no lease.

    `label` is its state in a few words, such as "free", "on C-5" or "missing since 10:30".
    """

    agent: sources.SourceView
    leases: list[LeaseView]
    silence: TeamSilence | None
    rest_until: int | None
    label: str

    @property
    def urgency(self) -> Urgency:
        silence_urgency = _URGENCY_BY_WELFARE[self.silence.welfare] if self.silence else Urgency.NONE
        return min(silence_urgency, _get_lease_urgency(self.leases[0]) if self.leases else Urgency.NONE)

    @property
    def is_overdue(self) -> bool:
        return self.urgency <= Urgency.UNACKNOWLEDGED

    @property
    def last_contact_at(self) -> int | None:
        """The agent's last contact, counting a lease that it took itself."""
        lease_times = (lease.last_contact for lease in self.leases if lease.acknowledged)
        return max([self.agent.last_heard or 0, *lease_times]) or None

    @property
    def detached_silence(self) -> TeamSilence | None:
        """`silence`, unless one of `leases` already shows it."""
        shown_states = {(lease.subject, lease.welfare) for lease in self.leases}
        return None if self.silence and (self.silence.subject, self.silence.welfare) in shown_states else self.silence


def list_teams(caller: Caller) -> list[Team]:
    """Return every agent, ordered by urgency, then paused before the others, then by name."""
    reader = caller.create_reader()
    views_by_holder, leases_by_holder = defaultdict(list), defaultdict(list)
    for subject in reader.list_leased_subjects():
        for view in list_live_leases(reader, subject):
            views_by_holder[view.holder].append(view)
        for lease in subject.leases:
            leases_by_holder[lease.holder].append((subject.name, lease))
    agents, policy, now, teams = reader.list_agents(), reader.policy, reader.now, []
    format_time = partial(format_timestamp, zone=policy.time_zone, reference_ms=now)
    for agent, agent_view in zip(agents, sources.build_source_views(reader, agents), strict=True):
        leases = sorted(views_by_holder[agent.name], key=_get_lease_urgency)
        silence = find_team_silence(agent, leases_by_holder[agent.name], policy.leases, now)
        rest_until = None if leases else agent.get_rest_end(now)
        label = ", ".join(_iterate_label_parts(agent, leases, silence, rest_until, format_time)) or "free"
        teams.append(Team(agent_view, leases, silence, rest_until, label))
    return sorted(teams, key=lambda team: (team.urgency, not team.agent.paused, team.agent.name))


def list_teams_to_watch(caller: Caller) -> list[Team]:
    return [team for team in list_teams(caller) if team.urgency != Urgency.NONE or team.agent.paused]


def list_assignable_teams(caller: Caller) -> list[Team]:
    """Return the teams to offer for work: free, assigned (fewest leases first), resting, overdue, missing, paused.

    Revoked teams are omitted. A paused team cannot be assigned, and is listed so that its absence needs no explanation.
    Agents whose role answers no roll call, such as a hotline, come last.
    """

    def get_sort_key(team: Team) -> tuple[bool, int, bool, int, str]:
        silence_rank = {"amber": 1, "red": 2}[team.silence.welfare] if team.silence else 0
        is_resting = bool(team.rest_until) or any(lease.rest_until for lease in team.leases)
        return team.agent.paused is not None, silence_rank, is_resting, len(team.leases), team.agent.name

    teams = sorted((team for team in list_teams(caller) if not team.agent.revoked), key=get_sort_key)
    policy = caller.create_reader().policy
    return sorted(teams, key=lambda team: not _is_field_role(policy, team.agent.role))


def _is_field_role(policy: Policy, role: str | None) -> bool:
    return bool((role_policy := policy.get_role_policy(role or "")) and role_policy.roll_call)


def _get_lease_urgency(lease: LeaseView) -> Urgency:
    if lease.welfare != "green":
        return _URGENCY_BY_WELFARE[lease.welfare]
    return Urgency.UNACKNOWLEDGED if not lease.acknowledged else Urgency.FINISHED if lease.finished else Urgency.NONE


def _iterate_label_parts(
    agent: Source,
    leases: list[LeaseView],
    silence: TeamSilence | None,
    rest_until: int | None,
    format_time: Callable[[int], str],
) -> Iterator[str]:
    if agent.revocation or agent.paused:
        yield "revoked" if agent.revocation else "paused"
    if silence:
        yield f"{'missing' if silence.welfare == 'red' else 'overdue, not heard'} since {format_time(silence.since)}"
        return
    if leases:
        lease, remainder = leases[0], f" and {len(leases) - 1} more" if len(leases) > 1 else ""
        yield f"{'on' if lease.role == 'lead' else 'in support at'} {lease.subject}{remainder}"
        if not lease.acknowledged:
            yield "not acknowledged"
        rest_until = lease.rest_until
    if rest_until:
        yield f"resting until {format_time(rest_until)}"


@route("GET /roll-call", tag="teams")
def get_roll_call(caller: Caller) -> RollCallView:
    """Get the latest roll call, with who has answered and who is missing."""
    if roll_call := find_roll_call(caller):
        return roll_call
    raise NotFoundError("roll call")


def find_roll_call(caller: Caller) -> RollCallView | None:
    reader = caller.create_reader()
    roll_call = reader.get_record(RollCall)
    if roll_call is None:
        return None
    expected_agents = [
        agent
        for agent in sources.list_agents(caller)
        if not agent.revoked and _is_field_role(reader.policy, agent.role)
    ]
    answered = [agent.name for agent in expected_agents if (agent.last_heard or 0) >= roll_call.at]
    missing = [agent.name for agent in expected_agents if (agent.last_heard or 0) < roll_call.at]
    return RollCallView(at=roll_call.at, by=roll_call.by, answered=answered, missing=missing)


@route("POST /roll-call", tag="teams", operation_id="call_roll")
def start_roll_call(caller: Caller) -> Written:
    """Start a roll call, as a coordinator. Any later contact from an agent counts as its response."""
    caller.require_role(COORDINATORS)
    return Written.from_result(caller.commit(roster_rules.start_roll_call))


@route("POST /agents/calls", tag="teams")
def log_call(caller: Caller, payload: AboutAgent) -> Written:
    """Record an unanswered attempt to contact an agent, as a coordinator."""
    caller.require_role(COORDINATORS)
    return Written.from_result(caller.commit(roster_rules.log_call, payload.agent, payload.note))


@route("POST /agents/pause", tag="teams")
def pause_agent(caller: Caller, payload: AboutAgent) -> Written:
    """Pause an agent, as a coordinator. It keeps its leases but cannot start or change work, and its claims are
    quarantined.
    """
    caller.require_role(COORDINATORS)
    return Written.from_result(caller.commit(roster_rules.pause_agent, payload.agent, payload.note))


@route("POST /agents/resume", tag="teams")
def resume_agent(caller: Caller, payload: AboutAgent) -> Written:
    caller.require_role(COORDINATORS)
    return Written.from_result(caller.commit(roster_rules.resume_agent, payload.agent))


def take_shift(caller: Caller, payload: ShiftIn) -> Written:
    caller.require_role(COORDINATORS)
    return Written.from_result(caller.commit(roster_rules.record_shift_start, payload.version))
