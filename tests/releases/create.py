"""Record a release's data directory and its API responses. An existing recording is never overwritten.

In a checkout of the release: PYTHONPATH=.:client python PATH/TO/create.py VERSION
"""

import json
import os
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

from cordon_client import Cordon
from tests.support.api_client import assert_ok
from tests.support.instance import CordonInstance, find_free_port

# Endpoints whose responses do not depend on the current time.
STABLE_PATHS = ["/facts", "/beliefs", "/approvals", "/decisions", "/notes", "/events", "/targets"]
COMPACT_DATABASE = """
from cordonsite.supervisor.engine import run_engine
from memory.storage import connection, engine
with run_engine(allow_shared=False):
    for key in connection.execute_command("KEYS", "*"):
        if connection.execute_command("TYPE", key) != "graphdata":
            connection.execute_command("DEL", key)
    assert engine.rewrite_aof()
"""


def decide_approval(admin_client, approval_id, **fields):
    assert_ok(admin_client.decide_approval(admin_client.get_json(f"/approvals/{approval_id}"), **fields))


def write_rescue_history(cordon, admin_client, directory):
    first_team, second_team, public = (
        cordon.add_agent(admin_client, *agent) for agent in [["T1"], ["T2"], ["bystander", "public"]]
    )
    (sites_file := directory / "sites.csv").write_text("id,missing,triage,hazards\nC-5,9,C,gas; asbestos\nC-6,1,,\n")
    cordon.run_checked("import_subjects", str(sites_file), "--tenant", "rescue")
    first_team.send_report(
        "C-5", {"status": "search", "live_victims": 0}, epoch=first_team.acquire_lease("C-5"), note="Töölönkatu 3, नदी"
    )
    decide_approval(admin_client, admin_client.post_json("/leases/reassign", subject="C-5")["approval"], assign_to="T2")
    first_team.send_report("C-5", {"live_victims": 2, "missing": 4}, epoch=1, note="Voices under the slab.")
    assert_ok(
        admin_client.decide_approval(
            admin_client.list_items("/approvals", status="pending")[0], reason="Confirmed by radio."
        )
    )
    public.send_claim("C-7", "hazards", "fire", note="Seen by Zoë Quillfeather.")
    second_team.send_claim("C-6", "floors", 3, cites=[second_team.send_claim("C-6", "use", "school")])
    assert_ok(second_team.retract_fact(admin_client.list_items("/facts", predicate="use")[0]))
    second_team.send_claim("C-6b", "address", "Pier 2")
    decide_approval(admin_client, admin_client.post_json("/merges", subject="C-6b", into="C-6")["approval"])
    offer = second_team.post_json("/handovers", subject="C-5", epoch=2, to="T1")
    first_team.post_json(f"/handovers/{offer['id']}/read-back", packet=offer["packet"])
    first_team.send_report("C-5", {"rescued": 2, "status": "closed"}, epoch=3)
    admin_client.post_json("/redactions", text="Quillfeather", reason="A name.")
    return first_team


def write_operations_history(cordon, admin_client):
    agent, feed = cordon.add_agent(admin_client, "agent"), cordon.add_agent(admin_client, "feed")
    basis, epoch = agent.send_claim("api", "load", {"level": "high", "cpu": 0.93}), agent.acquire_lease("api")
    fields = {"subject": "api", "action": {"replicas": 10}, "based_on": [basis["id"]]}
    executed_id = agent.post_json("/proposals", id="1", claims=[{"predicate": "replicas", "value": 6}], **fields)[
        "approval"
    ]
    decide_approval(admin_client, executed_id, action={"replicas": 6})
    agent.post_json(f"/approvals/{executed_id}/execute", id="x", epoch=epoch, action={"replicas": 6})
    agent.post_json(f"/approvals/{executed_id}/outcome", result="succeeded")
    decide_approval(
        admin_client,
        agent.post_json("/proposals", id="2", **fields)["approval"],
        decision="reject",
        reason="Once is enough.",
    )
    agent.post_json("/leases/release", subject="api", epoch=epoch)
    alert = {"status": "firing", "labels": {"alertname": "Down", "service": "db"}, "startsAt": "2027-01-02T10:00:00Z"}
    [result] = feed.post_json("/inbound/alertmanager", alerts=[alert])["results"]
    agent.send_claim("db", "cause", "disk", cites=result["facts"])
    admin_client.post_json("/sources/feed/revoke", reason="Misconfigured.")
    observation = agent.post_json("/observations", id="o1", subject="db", text="The disk is full.")
    agent.get_json(f"/observations/{observation['id']}", wait=30)
    admin_client.post_json("/targets", address="http://127.0.0.1:9/hook", escalate_after_seconds=86_400)
    return agent


def read_responses(admin_client):
    responses = {path: admin_client.list_items(path) for path in STABLE_PATHS}
    seqs = range(1, len(responses["/events"]) + 1, 3)
    return responses | {f"/beliefs?at_seq={seq}": admin_client.list_items("/beliefs", at_seq=seq) for seq in seqs}


def main(version):
    output_directory, directory = Path(__file__).parent / version, Path(tempfile.mkdtemp())
    output_directory.mkdir()
    with CordonInstance(directory, "--no-demo", CORDON_ALLOW_PRIVATE_WEBHOOKS="1") as cordon:
        admin_clients = {
            "rescue": cordon.create_tenant("rescue", "rescue"),
            "operations": cordon.create_tenant("operations", "open"),
        }
        write_rescue_history(cordon, admin_clients["rescue"], directory)
        agent = write_operations_history(cordon, admin_clients["operations"])
        expected = {
            "password": cordon.password,
            "agent_token": agent.token,
            "keys": assert_ok(agent.get(f"{cordon.url}/.well-known/jwks.json")),
            "tenants": {
                slug: {
                    "token": admin_client.token,
                    "digest": admin_client.get_json("/digest"),
                    "answers": read_responses(admin_client),
                }
                for slug, admin_client in admin_clients.items()
            },
        }
    cordon.run_checked("shell", "--no-imports", "--command", COMPACT_DATABASE)
    os.environ["XDG_STATE_HOME"] = str(directory / "state")
    with Cordon(f"http://127.0.0.1:{find_free_port()}", agent.token) as offline_client:
        offline_client.report("api", {"queued": "while offline"})
    shutil.rmtree(directory / "data/logs")
    with tarfile.open(output_directory / "data.tar.xz", "w:xz") as archive:
        for name in ("data", "state"):
            archive.add(directory / name, name)
    (output_directory / "expected.json").write_text(json.dumps(expected, ensure_ascii=False, indent=0) + "\n")


if __name__ == "__main__":
    main(sys.argv[1])
