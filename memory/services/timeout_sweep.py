"""Log the lease and approval timeouts that no write has triggered."""

from functools import partial
from itertools import batched
from typing import Any

from memory.domain.leases import timeouts as lease_timeouts
from memory.services.caller import SYSTEM_ROLES, Caller
from memory.storage.batch import Command


def sweep_timeouts(caller: Caller) -> int | None:
    """Apply due timeouts, and return the milliseconds until the next, or None if none can occur without a write.

    Idempotent: this only selects candidates, and the rules check each again before logging.
    """
    caller.require_role(SYSTEM_ROLES)
    reader = caller.create_reader()
    if reader.now < reader.head.at:
        # Commit a no-op, since every command first records a clock setback.
        caller.commit(lambda transaction: None)
        reader = caller.create_reader()
    policy = reader.policy.leases
    now = reader.now
    subjects, approvals = reader.list_timeout_candidates(now - policy.amber_ms, now)
    due_subjects = [
        subject.name
        for subject in subjects
        if any(lease_timeouts.has_due_timeout(lease, policy, reader.now) for lease in subject.leases)
    ]
    commands: list[Command[Any]] = [
        *(
            Command(caller.actor, partial(lease_timeouts.apply_due_timeouts, subject_name=name))
            for name in due_subjects
        ),
        *(
            Command(caller.actor, partial(lease_timeouts.apply_approval_timeouts, approval=approval))
            for approval in approvals
        ),
    ]
    for chunk in batched(commands, 1000, strict=False):
        caller.submit_commands(chunk)
        for command in chunk:
            command.future.result()
    if reader.head.exercise_clock is not None:
        return None
    if subjects or approvals:
        return 0
    next_silence_start, next_expiry = reader.get_next_timer_values(now - policy.amber_ms, now)
    return min(
        (time - now for time in (next_silence_start and next_silence_start + policy.amber_ms, next_expiry) if time),
        default=None,
    )
