"""The job schedule: which tenants a job visits, and how concurrent rounds divide them."""

import time
from secrets import token_hex

import pytest

from memory import tasks
from memory.accounts.models import Tenant
from memory.storage import committer, job_schedule
from memory.storage.connection import GraphMissingError
from memory.storage.engine import Graph
from tests.support.instance import wait_until


@pytest.fixture
def no_active_graphs(server_url, monkeypatch):
    monkeypatch.setattr(job_schedule, "_ACTIVE_GRAPHS_KEY", f"test:{token_hex(4)}")


class FakeJob:
    """A job that starts with `graph_count` graphs due. It ignores graphs that other tests have marked active."""

    def __init__(self, graph_count):
        self.name = token_hex(4)
        self.graphs = {f"{self.name}.{n}" for n in range(graph_count)}

    def run_round(self, delay_ms=None, during_batch=lambda: None):
        processed = []

        def process_graphs(graphs):
            if job_graphs := graphs & self.graphs:
                processed.extend(job_graphs)
                during_batch()
            return dict.fromkeys(job_graphs, delay_ms)

        job_schedule.run_due_jobs(self.name, lambda: self.graphs, process_graphs)
        return processed

    def get_delay(self):
        return job_schedule.get_job_delays([self.name])[self.name]


def test_a_job_visits_only_tenants_that_were_written_to_or_rescheduled(make_tenant, monkeypatch):
    monkeypatch.setattr(job_schedule, "ACTIVE_WINDOW_MS", 0)
    monkeypatch.setattr(committer, "MARK_ACTIVE_INTERVAL_SECONDS", 0)
    idle, written, rescheduled, failing = harnesses = [make_tenant("open") for _ in range(4)]
    tenants = Tenant.objects.filter(pk__in=[harness.tenant.pk for harness in harnesses])

    def collect_visited_tenants():
        processed = set()

        def visit_tenant(tenant):
            processed.add(tenant)
            if tenant == failing.tenant:
                raise RuntimeError
            return tasks.NO_DELAY if tenant == rescheduled.tenant else None

        time.sleep(0.01)
        tasks.run_for_due_tenants(f"test of {idle.tenant.slug}", tenants, visit_tenant)
        return processed

    assert collect_visited_tenants() == {harness.tenant for harness in harnesses}
    assert collect_visited_tenants() == {rescheduled.tenant, failing.tenant}
    written.add_agent("a")
    assert collect_visited_tenants() == {written.tenant, rescheduled.tenant, failing.tenant}


def test_concurrent_rounds_process_each_graph_once(server_url, monkeypatch):
    monkeypatch.setattr(job_schedule, "RETRY_MS", 600_000)
    job, second = FakeJob(100), []
    first = job.run_round(during_batch=lambda: second.extend(job.run_round()))
    assert len(first) == job_schedule.GRAPHS_PER_BATCH
    assert sorted(first + second) == sorted(job.graphs)


def test_claimed_graphs_are_retried_only_if_the_worker_crashes(server_url, monkeypatch):
    monkeypatch.setattr(job_schedule, "RETRY_MS", 0)
    job = FakeJob(3)
    with pytest.raises(ZeroDivisionError):
        job.run_round(during_batch=lambda: 1 / 0)
    assert set(wait_until(job.run_round, 10)) == job.graphs
    time.sleep(0.01)
    assert job.run_round() == []


def test_a_stalled_round_cannot_postpone_what_a_later_round_scheduled(server_url, monkeypatch):
    monkeypatch.setattr(job_schedule, "RETRY_MS", 0)
    job = FakeJob(1)
    job.run_round(during_batch=lambda: wait_until(lambda: job.run_round(delay_ms=200), 10))
    assert set(wait_until(job.run_round, 10)) == job.graphs


def test_a_round_terminates_when_its_graphs_are_always_due(server_url, monkeypatch):
    monkeypatch.setattr(job_schedule, "RETRY_MS", 600_000)
    job = FakeJob(60)
    assert sorted(job.run_round(delay_ms=tasks.NO_DELAY)) == sorted(job.graphs)


def test_a_missing_graph_is_scheduled_for_the_next_round(server_url):
    job = FakeJob(1)
    [graph] = job.run_round()
    with pytest.raises(GraphMissingError):
        Graph(graph).read()
    assert job.run_round() == [graph]


@pytest.mark.parametrize("is_standalone", [True, False])
def test_a_jobs_delay_is_that_of_its_earliest_graph(no_active_graphs, monkeypatch, is_standalone):
    monkeypatch.setattr(job_schedule, "is_standalone", lambda: is_standalone)
    job = FakeJob(2)
    job.run_round(delay_ms=600_000)
    assert 500_000 < job.get_delay() <= 600_001


def test_a_job_without_a_schedule_is_due(no_active_graphs):
    assert FakeJob(1).get_delay() == 0


def test_a_write_makes_a_job_due(no_active_graphs):
    job = FakeJob(1)
    [graph] = job.run_round()
    job_schedule.mark_tenant_active(graph)
    assert job.get_delay() == 0


def test_a_job_is_due_after_the_clock_is_set_back(no_active_graphs, monkeypatch):
    job, future_time = FakeJob(1), job_schedule.get_server_time() + 3_600_000
    monkeypatch.setattr(job_schedule, "get_server_time", lambda: future_time)
    job.run_round()
    assert job.get_delay() == 0


def test_a_missing_derived_graph_makes_no_job_due(no_active_graphs):
    job = FakeJob(1)
    [graph] = job.run_round()
    with pytest.raises(GraphMissingError):
        Graph(Graph(graph).derived_names.words).read()
    assert job.get_delay() > 0
