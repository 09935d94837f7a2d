"""Senders take turns in the commit queue, and a batch is bounded by its cost."""

from concurrent.futures import ThreadPoolExecutor
from math import inf

from memory.domain.events import Actor
from memory.storage import committer
from memory.storage.batch import Command
from memory.storage.command_queue import CommandQueue
from memory.storage.engine import Graph
from tests.support.instance import wait_until


def append_commands(queue, name, count, cost=2):
    for index in range(count):
        queue.append(Command(Actor("agent", name), f"{name}{index}", cost=cost))


def take_labels(queue, max_cost):
    return " ".join(command.rule for command in queue.take(max_cost))


def test_actors_take_turns_and_each_keeps_its_order():
    queue = CommandQueue()
    append_commands(queue, "a", 4)
    append_commands(queue, "b", 2)
    assert take_labels(queue, 6) == "a0 b0 a1"
    assert len(queue) == 3
    assert take_labels(queue, inf) == "b1 a2 a3"
    assert len(queue) == 0


def test_an_oversized_command_is_not_starved():
    queue = CommandQueue()
    append_commands(queue, "a", 1000)
    append_commands(queue, "big", 1, cost=9000)
    assert [take_labels(queue, 4) for _ in range(3)] == ["a0 a1", "big0", "a2 a3"]


def test_commands_that_are_put_back_come_first():
    queue = CommandQueue()
    append_commands(queue, "a", 3)
    commands = queue.take(4)
    append_commands(queue, "b", 1)
    queue.put_back(commands)
    assert take_labels(queue, inf) == "a0 b0 a1 a2"


def test_a_report_passes_between_the_commits_of_a_large_batch(open_tenant, monkeypatch):
    agent, original_write, single_futures = open_tenant.add_agent("a"), Graph.write, []
    claims = [{"predicate": f"p{index}", "value": index} for index in range(200)]
    reports = [{"id": str(index), "subject": f"s{index}", "claims": claims} for index in range(12)]

    def send_single_during_first_write(*args):
        if not single_futures:
            queue = committer._committers[open_tenant.tenant.graph].queues[False]
            single_futures.append(executor.submit(agent.send_report, "urgent", {"p": 1}))
            wait_until(lambda: len(queue))
        return original_write(*args)

    monkeypatch.setattr(Graph, "write", send_single_during_first_write)
    with ThreadPoolExecutor(1) as executor:
        seqs = [result["seq"] for result in agent.post_json("/reports/batch", reports=reports)["results"]]
    assert seqs == sorted(seqs)
    assert single_futures[0].result()["seq"] < seqs[3]
