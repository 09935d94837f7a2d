"""Graphiti on the same FalkorDB, with a stub model and embedder that return immediately.

    python graphiti.py SOCKET WORKLOAD < ARGUMENTS.json

It prints the workload's median milliseconds.
"""

import asyncio
import json
import os
import random
import statistics
import sys
import time
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from itertools import batched
from typing import Any

os.environ["GRAPHITI_TELEMETRY_ENABLED"] = "false"

from falkordb.asyncio import FalkorDB
from graphiti_core import Graphiti
from graphiti_core.cross_encoder.client import CrossEncoderClient
from graphiti_core.driver.falkordb_driver import FalkorDriver
from graphiti_core.edges import EntityEdge
from graphiti_core.embedder.client import EmbedderClient
from graphiti_core.llm_client import LLMRuntime, LLMTransport
from graphiti_core.llm_client.client import LLMClient
from graphiti_core.nodes import EntityNode
from graphiti_core.utils.bulk_utils import add_nodes_and_edges_bulk

# Far fewer dimensions than a real embedder produces, which favours Graphiti.
DIMENSIONS, GROUP = 8, "graphiti"

rng = random.Random(1)


def generate_vector() -> list[float]:
    return [rng.random() for _ in range(DIMENSIONS)]


class StubModelClient(LLMClient, EmbedderClient, CrossEncoderClient):
    async def _generate_response(self, *_: Any, **__: Any) -> dict[str, Any]:
        return {"duplicate_facts": [], "contradicted_facts": [], "entity_resolutions": []}

    async def create(self, input_data: Any) -> list[float]:
        return generate_vector()

    async def create_batch(self, input_data_list: list[str]) -> list[list[float]]:
        return [generate_vector() for _ in input_data_list]

    async def rank(self, query: str, passages: list[str]) -> list[tuple[str, float]]:
        return [(passage, 1) for passage in passages]


async def measure_median_ms(function: Callable[[], Awaitable[object]], rounds: int) -> float:
    times = []
    for _ in range(rounds):
        started = time.perf_counter()
        await function()
        times.append((time.perf_counter() - started) * 1000)
    return statistics.median(times)


async def measure_search(graphiti: Graphiti, memories: list[tuple[str, str]], questions: list[str]) -> None:
    """Store each (subject, text) as an edge, and time the default search, which is BM25 with cosine similarity."""
    driver, stub = graphiti.driver, graphiti.embedder
    nodes = {
        name: EntityNode(name=name, group_id=GROUP, name_embedding=generate_vector())
        for name in {subject for subject, _ in memories}
    }
    await add_nodes_and_edges_bulk(driver, [], [], list(nodes.values()), [], stub)
    uuids = [node.uuid for node in nodes.values()]
    for batch in batched(memories, 500, strict=False):
        edges = [
            EntityEdge(
                name="memory",
                fact=text,
                fact_embedding=generate_vector(),
                group_id=GROUP,
                source_node_uuid=nodes[subject].uuid,
                target_node_uuid=rng.choice(uuids),
                created_at=datetime.now(UTC),
            )
            for subject, text in batch
        ]
        await add_nodes_and_edges_bulk(driver, [], [], [], edges, stub)

    async def search_edges() -> None:
        if not (await graphiti.search(questions.pop(), group_ids=[GROUP], limit=10)).edges:
            raise RuntimeError("Graphiti's search returned no edges")

    print(await measure_median_ms(search_edges, len(questions)))


async def measure_triplets(graphiti: Graphiti, subject_count: int, fact_count: int) -> None:
    """Time a write, and a read of one node's edges."""
    driver, stub = graphiti.driver, graphiti.embedder
    sites = [
        EntityNode(name=f"s{index}", group_id=GROUP, name_embedding=generate_vector()) for index in range(subject_count)
    ]
    values = [EntityNode(name=f"v{index}", group_id=GROUP, name_embedding=generate_vector()) for index in range(1000)]

    def build_triplet(site: EntityNode) -> tuple[EntityNode, EntityEdge, EntityNode]:
        value, predicate = rng.choice(values), f"p{rng.randrange(10)}"
        edge_fields = {"source_node_uuid": site.uuid, "target_node_uuid": value.uuid, "created_at": datetime.now(UTC)}
        fact_text = f"{site.name} {predicate} {value.name}"
        return (
            site,
            EntityEdge(name=predicate, fact=fact_text, fact_embedding=generate_vector(), group_id=GROUP, **edge_fields),
            value,
        )

    await add_nodes_and_edges_bulk(driver, [], [], sites + values, [], stub)
    for indexes in batched(range(fact_count), 500, strict=False):
        await add_nodes_and_edges_bulk(
            driver, [], [], [], [build_triplet(sites[index % subject_count])[1] for index in indexes], stub
        )
    print(await measure_median_ms(lambda: graphiti.add_triplet(*build_triplet(rng.choice(sites))), 20))
    print(await measure_median_ms(lambda: EntityEdge.get_by_node_uuid(driver, rng.choice(sites).uuid), 100))


async def main(socket: str, workload: str) -> None:
    driver, stub = FalkorDriver(falkor_db=FalkorDB(unix_socket_path=socket), database=GROUP), StubModelClient(None)
    runtime = LLMRuntime(model=LLMTransport(stub).model("stub"))
    graphiti = Graphiti(graph_driver=driver, llm_runtime=runtime, embedder=stub, cross_encoder=stub)
    await graphiti.build_indices_and_constraints()
    await {"search": measure_search, "triplets": measure_triplets}[workload](graphiti, *json.load(sys.stdin))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
