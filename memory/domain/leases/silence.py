"""The silence of a team, which outlasts the lease on which it began."""

from collections.abc import Iterable
from typing import NamedTuple

from memory.domain.leases.records import Lease, Welfare
from memory.domain.policy import LeasePolicy
from memory.domain.sources.records import Source


class TeamSilence(NamedTuple):
    """A team that is overdue (amber) or missing (red). It has been silent from `since`, when it held `subject`."""

    subject: str
    since: int
    welfare: Welfare


def get_silence_welfare(silence_ms: int, policy: LeasePolicy) -> Welfare:
    return "red" if silence_ms >= policy.red_ms else "amber" if silence_ms >= policy.amber_ms else "green"


def find_team_silence(
    agent: Source, leases: Iterable[tuple[str, Lease]], policy: LeasePolicy, now: int
) -> TeamSilence | None:
    """Return the longest overdue silence of `agent` on its (subject, lease) pairs `leases` or on an ended lease.

    Any contact counts, even if it renews no lease. Under "expire" silence does not concern people, so there is none.
    """
    if policy.on_silence != "ask":
        return None
    last_contact_at = agent.last_contact_at or 0
    starts = [(max(lease.silent_since, last_contact_at), subject) for subject, lease in leases]
    if ended_lease := agent.overdue_lease:
        start = max(ended_lease.silent_since, last_contact_at)
        # Contact that would have left the lease green when it ended closes this silence permanently.
        if get_silence_welfare(ended_lease.ended_at - start, policy) != "green":
            starts.append((start, ended_lease.subject))
    if not starts:
        return None
    since, subject = min(starts)
    welfare = get_silence_welfare(now - since, policy)
    return None if welfare == "green" else TeamSilence(subject, since, welfare)
