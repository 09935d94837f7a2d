"""Filing, claiming and finishing tasks."""

from concurrent.futures import ThreadPoolExecutor

import pytest


@pytest.fixture
def tenant(make_tenant):
    return make_tenant("agents")


@pytest.fixture
def worker(tenant):
    return tenant.add_agent("worker")


def file_task(agent, subject, **beliefs):
    claims = [{"predicate": name, "value": value} for name, value in ({"status": "open"} | beliefs).items()]
    return agent.post_json("/reports", id=f"file-{subject}", subject=subject, claims=claims)["facts"]


def claim_task(agent, **fields):
    answer = agent.post_json("/tasks/claim", **fields)
    return {"subject": answer["subject"], "epoch": answer["epoch"]}


def test_tasks_are_claimed_by_priority_and_then_by_age(worker):
    for subject, priority, kind in [
        ("a", "low", "mail"),
        ("b", "high", "mail"),
        ("c", "high", "mail"),
        ("d", "high", "sms"),
    ]:
        file_task(worker, subject, priority=priority, kind=kind)
    worker.send_claim("not-a-task", "kind", "mail")
    assert [claim_task(worker, where={"kind": "mail"})["subject"] for _ in range(4)] == ["b", "c", "a", None]
    assert worker.post("/tasks/claim", json={"where": {"priority": "urgent"}}).status_code == 422


def test_filing_needs_no_lease_but_cannot_reopen_or_finish(tenant, worker):
    assert file_task(worker, "a")[0]["status"] == "active"
    assert worker.send_claim("a", "status", "done")["reason"] == "fenced"
    task = claim_task(worker)
    for _ in range(2):
        worker.post_json("/tasks/finish", **task)
    assert worker.send_claim("a", "status", "open")["reason"] == "fenced"
    assert (tenant.get_belief_values("a", "status"), tenant.list_leases("a")) == (["done"], [])


def test_a_waiting_worker_gets_a_task_that_is_filed_later(worker):
    with ThreadPoolExecutor() as pool:
        futures = [pool.submit(claim_task, worker, wait=20) for _ in range(2)]
        assert claim_task(worker, wait=0.2)["subject"] is None
        file_task(worker, "a")
        file_task(worker, "b")
    assert {future.result()["subject"] for future in futures} == {"a", "b"}


def test_a_task_that_fails_or_expires_too_often_waits_for_a_person(tenant, worker):
    file_task(worker, "a")
    worker.post_json("/leases/release", **claim_task(worker))
    claim_task(worker)
    tenant.advance_clock(6)
    assert tenant.list_alerts() == []
    worker.post_json("/leases/release", **claim_task(worker), note="Mailbox full")
    assert (claim_task(worker)["subject"], worker.list_items("/tasks")) == (None, [])
    assert tenant.list_alerts() == [("task_failed", False)]
    assert "Attempt 3 failed: Mailbox full" in tenant.get_page()
    tenant.resolve_all_alerts()
    worker.post_json("/leases/release", **claim_task(worker))
    assert claim_task(worker)["subject"] == "a"


def test_a_worker_that_lost_its_lease_finishes_nothing_and_a_person_sees_it(tenant, worker):
    file_task(worker, "a")
    task = claim_task(worker)
    tenant.advance_clock(6)
    assert worker.post("/tasks/finish", json=task).json()["code"] == "fenced"
    assert (tenant.get_belief_values("a", "status"), tenant.list_alerts()) == (["open"], [("fenced", False)])


def test_a_finished_task_is_not_repeated_under_a_policy_with_no_terminal_value(open_tenant):
    worker, where = open_tenant.add_agent("worker"), {"status": "open"}
    file_task(worker, "a")
    worker.post_json("/tasks/finish", **claim_task(worker, where=where), where=where)
    assert (claim_task(worker, where=where)["subject"], open_tenant.list_alerts()) == (None, [("task_failed", False)])


def test_a_worker_does_not_overwrite_a_cancellation(tenant, worker):
    file_task(worker, "a")
    task = claim_task(worker)
    tenant.admin_client.send_claim("a", "status", "cancelled", note="Not needed.")
    assert tenant.list_leases("a") == []
    worker.post_json("/tasks/finish", **task)
    assert tenant.get_belief_values("a", "status") == ["cancelled"]
