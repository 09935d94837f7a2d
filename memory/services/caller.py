"""The authenticated caller: its tenant and role, and how it reads and commits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Concatenate, Literal

from memory.domain.errors import ForbiddenError
from memory.domain.events import SYSTEM_ACTOR, Actor
from memory.domain.scripts import rules as script_rules
from memory.domain.transaction import Transaction
from memory.services.change_feed import publish_change
from memory.storage import committer
from memory.storage.batch import Command, CommandResult
from memory.storage.reader import Reader

type Role = Literal["viewer", "coordinator", "admin", "agent", "system"]

ADMINS: frozenset[Role] = frozenset({"admin"})
COORDINATORS: frozenset[Role] = ADMINS | {"coordinator"}
AGENTS: frozenset[Role] = frozenset({"agent"})
WRITERS: frozenset[Role] = COORDINATORS | AGENTS
SYSTEM_ROLES: frozenset[Role] = frozenset({"system"})

_ROLE_DESCRIPTIONS = {
    ADMINS: "an admin",
    COORDINATORS: "a coordinator",
    AGENTS: "an agent",
    WRITERS: "an agent or a coordinator",
}


@dataclass(frozen=True)
class Caller:
    """An identity acting on one tenant.

    In an exercise, `step` makes writes fail unless the script is at that step. With `dry_run`, a write runs and returns
    its usual result but is not committed. With `is_device`, the API allows only the field device's calls.
    """

    tenant: str
    graph: str
    name: str = SYSTEM_ACTOR.name
    role: Role = "system"
    step: int | None = None
    dry_run: bool = False
    is_device: bool = False
    channel: str | None = None

    @property
    def actor(self) -> Actor:
        return Actor(self.role if self.role == "agent" or self.role == "system" else "person", self.name, self.channel)

    @property
    def is_coordinator(self) -> bool:
        """True for coordinators and admins."""
        return self.role in COORDINATORS

    @property
    def is_admin(self) -> bool:
        return self.role in ADMINS

    def require_role(self, roles: frozenset[Role]) -> None:
        if self.role not in roles:
            raise ForbiddenError("forbidden", f"Only {_ROLE_DESCRIPTIONS.get(roles, 'the server itself')} may do this.")

    def create_reader(self) -> Reader:
        return Reader(self.graph)

    def commit[**P, T](
        self, rule: Callable[Concatenate[Transaction, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> CommandResult[T]:
        """Run `rule` in a transaction and block until its changes are durable."""
        command = Command(self.actor, lambda transaction: rule(transaction, *args, **kwargs))
        self.submit_commands([command])
        return command.future.result()

    def submit_commands(self, commands: Sequence[Command[Any]]) -> None:
        """Queue `commands` for commit. Each result arrives in the command's `future`."""
        for command in commands:
            if self.step is not None:
                command.rule = partial(_run_at_step, self.step, command.rule)
            if self.dry_run:
                command.rule = partial(_run_and_roll_back, command.rule)
        committer.submit_commands(self.graph, commands, partial(publish_change, self.tenant))


def _run_at_step[T](step: int, rule: Callable[[Transaction], T], transaction: Transaction) -> T:
    script_rules.require_current_step(transaction.snapshot, step)
    return rule(transaction)


def _run_and_roll_back[T](rule: Callable[[Transaction], T], transaction: Transaction) -> T:
    try:
        return rule(transaction)
    finally:
        transaction.rollback()
