"""A queue of commands in which actors take turns, so that one with a large backlog delays the others little."""

from collections import OrderedDict, deque
from collections.abc import Sequence
from typing import Any

from memory.domain.events import Actor
from memory.storage.batch import Command


class CommandQueue:
    """One FIFO queue for each actor. It is not thread-safe."""

    def __init__(self) -> None:
        self._queues = OrderedDict[Actor, deque[Command[Any]]]()
        self._command_count = 0

    def __len__(self) -> int:
        return self._command_count

    def append(self, command: Command[Any]) -> None:
        self._queues.setdefault(command.actor, deque()).append(command)
        self._command_count += 1

    def take(self, max_cost: float) -> list[Command[Any]]:
        """Remove and return commands in round-robin order, up to `max_cost` in total.

        The first is returned whatever its cost. An actor whose command does not fit is first in the next call.
        """
        commands: list[Command[Any]] = []
        actors, total_cost = deque(self._queues), 0
        while actors:
            queue = self._queues[actor := actors.popleft()]
            if commands and total_cost + queue[0].cost > max_cost:
                continue
            commands.append(queue.popleft())
            total_cost += commands[-1].cost
            if queue:
                self._queues.move_to_end(actor)
                actors.append(actor)
            else:
                del self._queues[actor]
        self._command_count -= len(commands)
        return commands

    def put_back(self, commands: Sequence[Command[Any]]) -> None:
        """Return `commands`, which were taken but not executed, to the front."""
        for command in reversed(commands):
            self._queues.setdefault(command.actor, deque()).appendleft(command)
            self._queues.move_to_end(command.actor, last=False)
        self._command_count += len(commands)
