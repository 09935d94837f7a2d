"""Benchmark a premise that changes many times under many dependants, and many proposals that cite one fact."""

import statistics
from collections.abc import Iterator
from functools import partial

from bench.measurement import Target, measure_ms
from bench.seed_data import send_in_batches
from bench.server import start_server, wait_until_archived
from tests.support.instance import CordonInstance

DEPENDANT_COUNT, CHANGE_COUNT, PROPOSAL_COUNT = 5000, 140, 10_000
CHANGE_SAMPLE_SIZE, PROPOSAL_SAMPLE_SIZE = 16, 500
MAX_SLOWDOWN = 1.5


def run_benchmark() -> Iterator[Target]:
    with start_server() as instance:
        change_durations, proposal_durations = _measure_premise_changes(instance), _measure_proposals(instance)
    yield _build_target("A premise of 5,000 facts: the last of 140 changes", change_durations, CHANGE_SAMPLE_SIZE)
    yield _build_target("The last of 10,000 proposals on one fact", proposal_durations, PROPOSAL_SAMPLE_SIZE)


def _build_target(name: str, durations: list[float], sample_size: int) -> Target:
    first_ms, last_ms = statistics.mean(durations[:sample_size]), statistics.mean(durations[-sample_size:])
    return Target(name, "ms", last_ms, "most", first_ms, MAX_SLOWDOWN, "the first")


def _measure_premise_changes(instance: CordonInstance) -> list[float]:
    """Return the duration in ms of each change of a premise. Each makes every dependant stale, or fresh again."""
    admin_client = instance.create_tenant("premise", "open")
    agent = instance.add_agent(admin_client, "agent")
    claim = {"predicate": "p", "value": 1, "derived_from": [agent.send_claim("premise", "p", 0)["id"]]}
    send_in_batches(agent, ({"id": str(n), "subject": f"s{n}", "claims": [claim]} for n in range(DEPENDANT_COUNT)))
    wait_until_archived(instance, admin_client, "premise")
    durations = []
    for number in range(1, CHANGE_COUNT + 1):
        durations.append(measure_ms(partial(agent.send_claim, "premise", "p", number % 2)))
        if (is_stale := agent.get_json("/beliefs", subject="s0")["items"][0]["stale"]) != bool(number % 2):
            raise RuntimeError(f"after change {number}, a dependant has stale={is_stale}")
    return durations


def _measure_proposals(instance: CordonInstance) -> list[float]:
    """Return the duration in ms of each proposal."""
    agent = instance.add_agent(instance.create_tenant("proposals", "open"), "agent")
    basis = [agent.send_claim("basis", "p", 0)["id"]]
    propose_action = partial(agent.post_json, "/proposals", subject="basis", based_on=basis)
    return [measure_ms(partial(propose_action, id=str(n), action={"number": n})) for n in range(PROPOSAL_COUNT)]
