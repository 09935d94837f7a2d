"""Coordinators' commands: logging calls, pausing agents, roll calls and shifts."""

from memory.domain.errors import ConflictError, InvalidInputError
from memory.domain.leases.changes import CheckedIn
from memory.domain.roster.changes import AgentPaused, AgentResumed, CallLogged, RollCalled, ShiftTaken
from memory.domain.sources.rules import require_agent
from memory.domain.transaction import Transaction


def log_call(transaction: Transaction, agent_name: str, note: str | None) -> None:
    transaction.require_person()
    transaction.record_change(
        CallLogged(require_agent(transaction, agent_name, "agent").name, transaction.store_optional_text(note))
    )


def check_in_unassigned_team(
    transaction: Transaction, agent_name: str, heard_at: int | None, rest_until: int | None, note: str | None
) -> bool:
    """Record that a person heard a team that has no lease, and return whether it has made contact since `heard_at`.

    If it has, `rest_until` is ignored. A revoked team is accepted, since it can still be missing.
    """
    transaction.require_person()
    agent = require_agent(transaction, agent_name, "agent")
    sent_at = heard_at if heard_at is not None and heard_at < transaction.now else None
    is_outdated = sent_at is not None and sent_at < (agent.last_contact_at or 0)
    note_index = transaction.store_optional_text(note)
    transaction.record_change(
        CheckedIn(agent.name, rest_until=None if is_outdated else rest_until, sent_at=sent_at, note=note_index)
    )
    return is_outdated


def pause_agent(transaction: Transaction, agent_name: str, reason: str | None) -> None:
    """Pause the agent, which keeps its leases and proposals."""
    transaction.require_person()
    if not require_agent(transaction, agent_name, "agent").paused:
        transaction.record_change(AgentPaused(agent_name, transaction.store_optional_text(reason)))


def resume_agent(transaction: Transaction, agent_name: str) -> None:
    transaction.require_person()
    if require_agent(transaction, agent_name, "agent").paused:
        transaction.record_change(AgentResumed(agent_name))


def start_roll_call(transaction: Transaction) -> None:
    transaction.require_person()
    transaction.record_change(RollCalled())


def record_shift_start(transaction: Transaction, version: int) -> None:
    transaction.require_person()
    read_seq = transaction.snapshot.head.get_read_seq(version, transaction.now)
    if version and not read_seq:
        raise ConflictError("changed", "The log has been restored since you read the brief. Read it again.")
    if read_seq > transaction.snapshot.head.seq:
        raise InvalidInputError({"version": "is beyond the end of the log"})
    transaction.record_change(ShiftTaken(read_seq))
