"""Generate seeded tenants and reports for benchmarks."""

import random
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import batched
from typing import Any

from memory.domain.values import compute_digest, join_key
from tests.support.api_client import ApiClient
from tests.support.instance import CordonInstance

TEAM_COUNT, FACTS_PER_SUBJECT = 40, 15
BUSY_SUBJECT = "busy"
STREETS = ["Harbour", "Mill", "Station", "Orchard", "Chapel", "Quarry", "Market", "Bridge"]

type Report = dict[str, Any]


def send_in_batches(agent: ApiClient, reports: Iterable[Report]) -> None:
    """Send `reports` in order, building each batch while the previous one is in flight."""

    def send_batch(batch: tuple[Report, ...]) -> None:
        if failures := [
            result for result in agent.post_json("/reports/batch", reports=batch)["results"] if "error" in result
        ]:
            raise RuntimeError(failures[0])

    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(send_batch, ())
        for batch in batched(reports, 1000, strict=False):
            future.result()
            future = executor.submit(send_batch, batch)
        future.result()


def compute_fact_id(writer: str, report_id: str) -> str:
    """Return the id that a report's first claim will get, so that reports in the same batch can cite it."""
    return "f" + compute_digest(join_key(writer, report_id, "0", "0"))


def generate_citation_graph(writer: str, source: str, width: int, depth: int) -> Iterator[Report]:
    """Yield one report from `source`, then `depth` levels of `width` reports.

    Each cites up to two facts of the previous level. Every fact becomes a belief.
    """
    rng = random.Random(width)
    yield {"id": source, "subject": source, "source": source, "claims": [{"predicate": "p", "value": 0}]}
    previous_level = [compute_fact_id(writer, source)]
    for level in range(depth):
        report_ids = [f"{source}.{level}.{index}" for index in range(width)]
        for index, report_id in enumerate(report_ids):
            cited_ids = list({previous_level[index % len(previous_level)], rng.choice(previous_level)})
            yield {
                "id": report_id,
                "subject": report_id,
                "claims": [{"predicate": "p", "value": index, "derived_from": cited_ids}],
            }
        previous_level = [compute_fact_id(writer, report_id) for report_id in report_ids]


class SeededTenant:
    """A `rescue` tenant with `TEAM_COUNT` teams, each leasing one site. Every report has one claim."""

    def __init__(self, instance: CordonInstance, slug: str, subject_count: int) -> None:
        self.slug, self.subject_count, self.rng = slug, subject_count, random.Random(subject_count)
        self.admin_client = instance.create_tenant(slug, "rescue")
        instance.create_operator("admin", slug, "coordinator")
        self.teams = [instance.add_agent(self.admin_client, f"team-{index}") for index in range(TEAM_COUNT)]
        self.survey_agent = instance.add_agent(self.admin_client, "survey")

    def choose_subject(self) -> str:
        return f"s{self.rng.randrange(self.subject_count)}"

    def populate(self, fact_count: int, open_item_count: int) -> None:
        """Send `fact_count` facts. A tenth are about `BUSY_SUBJECT`, and one in fifty cites its subject's address."""
        send_in_batches(self.survey_agent, self._generate_reports(fact_count, open_item_count))
        for index, team in enumerate(self.teams):
            team.acquire_lease(f"s{index}")

    def _generate_reports(self, fact_count: int, open_item_count: int) -> Iterator[Report]:
        rng = self.rng
        for index in range(fact_count):
            subject = (
                f"s{index}"
                if index < self.subject_count
                else BUSY_SUBJECT
                if rng.random() < 0.1
                else self.choose_subject()
            )
            claim: dict[str, Any] = {"predicate": "missing", "value": rng.randrange(200)}
            if index < self.subject_count:
                claim = {"predicate": "address", "value": f"{rng.randrange(1, 300)} {rng.choice(STREETS)} Road"}
            elif index >= fact_count - open_item_count:
                subject, claim = f"s{fact_count - 1 - index}", {"predicate": "missing", "value": 1000, "hedged": True}
            elif rng.random() < 0.2:
                claim = {"predicate": "triage", "value": rng.choice("ABCD")}
            elif subject != BUSY_SUBJECT and rng.random() < 0.03:
                claim["derived_from"] = [compute_fact_id("survey", subject[1:])]
            yield {"id": str(index), "subject": subject, "claims": [claim]}
