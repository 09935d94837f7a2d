"""A lease on a finished subject requires `reopen` or a coordinator's assignment."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from cordon_client import Cordon, Finished
from tests.support.api_client import parse_error


@pytest.fixture
def team(rescue_tenant):
    """An agent that has finished C-5."""
    team = rescue_tenant.add_agent("team")
    team.send_claim("C-5", "status", "closed", epoch=team.acquire_lease("C-5"))
    return team


def test_five_workers_do_each_of_forty_tasks_once(rescue_tenant):
    subjects = [f"ticket-{index}" for index in range(40)]
    for subject in subjects:
        rescue_tenant.admin_client.send_claim(subject, "status", "open", note="New.")

    def process_tasks(worker):
        completed_subjects = []
        for task in worker.list_items("/tasks"):
            if (lease := worker.post("/leases", json={"subject": task["subject"]})).is_success:
                worker.send_claim(task["subject"], "status", "done", epoch=lease.json()["epoch"])
                completed_subjects.append(task["subject"])
        return completed_subjects

    with ThreadPoolExecutor(5) as pool:
        results = pool.map(process_tasks, [rescue_tenant.add_agent(f"worker-{index}") for index in range(5)])
        assert Counter(subject for completed_subjects in results for subject in completed_subjects) == Counter(subjects)


@pytest.mark.parametrize("role", ["lead", "support"])
def test_a_finished_subject_is_refused(team, role):
    assert parse_error(team.post("/leases", json={"subject": "C-5", "role": role})) == (409, "finished")


def test_reopen_acquires_a_finished_subject_and_a_retry_gets_the_same_lease(team):
    assert team.acquire_lease("C-5", reopen=True) == 2
    assert team.acquire_lease("C-5") == 2


def test_a_coordinator_can_assign_a_finished_subject(rescue_tenant, team):
    assert rescue_tenant.admin_client.acquire_lease("C-5", agent="team") == 2


def test_the_client_raises_finished_unless_it_reopens(rescue_tenant, team, tmp_path):
    with Cordon(rescue_tenant.url, team.token, outbox=tmp_path / "outbox") as cordon:
        with pytest.raises(Finished), cordon.lease("C-5"):
            pass
        with cordon.lease("C-5", reopen=True) as lease:
            assert lease.epoch == 2
