"""Benchmark direct calls to the operations against Graphiti on the same FalkorDB."""

import random
from collections.abc import Iterator
from itertools import batched, count

from django.conf import settings

from bench.measurement import Target, measure_median_ms
from bench.peers.runner import measure_graphiti
from cordonsite.supervisor.base import run_migrations
from cordonsite.supervisor.engine import run_engine
from memory.domain.sources import rules as source_rules
from memory.services import beliefs, report_batches, reports, tenants
from memory.services.caller import Caller

SUBJECT_COUNT, FACT_COUNT, ROUNDS = 1000, 10_000, 300


def run_benchmark() -> Iterator[Target]:
    rng, ids = random.Random(2), count()
    admin, agent = Caller("bench", "bench", "chief", "admin"), Caller("bench", "bench", "agent", "agent")

    def build_report(subject: int) -> dict[str, object]:
        claim = {"predicate": f"p{rng.randrange(10)}", "value": f"v{rng.randrange(1000)}"}
        return {"id": str(next(ids)), "subject": f"s{subject}", "claims": [claim]}

    def read_beliefs(at_seq: int | None) -> None:
        beliefs.list_beliefs(agent, beliefs.BeliefQuery(subject=f"s{rng.randrange(SUBJECT_COUNT)}", at_seq=at_seq))

    with run_engine(allow_shared=False):
        run_migrations()
        tenants.create_tenant_graph(admin, tenants.PolicyIn(toml=tenants.read_built_in_policy("open")))
        admin.commit(source_rules.register_agent, agent.name, "agent")
        for indexes in batched(range(FACT_COUNT), 1000, strict=False):
            report_batches.create_report_batch(
                agent, report_batches.BatchIn(reports=[build_report(index % SUBJECT_COUNT) for index in indexes])
            )
        graphiti_write_ms, graphiti_read_ms = measure_graphiti(
            str(settings.ENGINE_SOCKET), "triplets", [SUBJECT_COUNT, FACT_COUNT]
        )
        write_ms = measure_median_ms(
            lambda: reports.create_report(agent, reports.ReportIn.parse(build_report(rng.randrange(SUBJECT_COUNT)))),
            ROUNDS,
        )
        current_read_ms, past_read_ms = (
            measure_median_ms(lambda: read_beliefs(None), ROUNDS),
            measure_median_ms(lambda: read_beliefs(FACT_COUNT // 2), ROUNDS),
        )
    yield Target("In process: a write", "ms", write_ms, "most", graphiti_write_ms, 1 / 20, "Graphiti")
    yield Target("In process: beliefs now", "ms", current_read_ms, "most", graphiti_read_ms, 1 / 5, "Graphiti")
    yield Target("In process: beliefs in the past", "ms", past_read_ms, "most", graphiti_read_ms, 1 / 5, "Graphiti")
