"""The MCP server, tested through the official client."""

import json
import os
import subprocess
import sys

import httpx
import pytest

from cordon_client import verify_grant
from memory.api.mcp.tool import MAX_RESULT_LENGTH
from tests.support.api_client import assert_ok, parse_error
from tests.support.instance import ROOT, find_free_port
from tests.support.mcp_client import connect_mcp

READ_ONLY_TOOLS = {
    *("briefing", "subjects", "beliefs", "search", "dossier", "why", "disputes", "stale_conclusions"),
    *("sources", "blast_radius", "inbox", "wait", "handover", "facts", "sessions", "lessons"),
    *("recall", "query_subjects", "changes"),
    *("playbooks", "playbook"),
}


def build_claims(**values):
    return [{"predicate": predicate, "value": value} for predicate, value in values.items()]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.parametrize("transport", ["http", "stdio"])
def test_the_full_workflow_from_lease_to_grant(make_tenant, transport, mode):
    tenant = make_tenant("open", live=True)
    with connect_mcp(tenant.url, tenant.add_agent("a").token, transport, mode) as tools:
        epoch = tools("take_lease", subject="api")["epoch"]
        [load_fact] = tools("report", id="1", subject="api", epoch=epoch, claims=build_claims(load="high"))["facts"]
        approval_id = tools("propose", id="p", subject="api", action={"replicas": 10}, based_on=[load_fact["id"]])[
            "approval"
        ]
        execution = {"approval": approval_id, "id": "x", "epoch": epoch}
        assert "`wait`" in tools.call_expecting_error("execute", **execution, action={"replicas": 10})
        assert tools("wait", approval=approval_id, seconds=0)["status"] == "pending"

        wait_future = tools.start_call("wait", approval=approval_id)
        assert_ok(tenant.admin_client.decide_approval(tenant.list_pending_approvals()[0], action={"replicas": 3}))
        decision = wait_future.result().structured_content
        assert decision["status"] == "approved"
        assert decision["action"] == {"replicas": 3}

        assert tools.call_expecting_error("execute", **execution, action={"replicas": 10}).startswith("action_mismatch")
        grant = tools("execute", **execution, action=decision["action"])["grant"]
        assert verify_grant(grant, url=tenant.url, tenant=tenant.tenant.slug).approvers == ["chief"]
        tools("outcome", approval=approval_id, result="succeeded")
        tools("check_in", subject="api", epoch=epoch)
        tools("release_lease", subject="api", epoch=epoch)
    assert tenant.get_approval({"id": approval_id})["outcome"] == "succeeded"
    assert tenant.list_leases("api") == []


def test_tools_depend_on_the_token_and_exclude_coordinator_privileges(rescue_tenant):
    team = rescue_tenant.add_agent("t")
    quarantined_fact = team.send_claim("C-5", "live_victims", 2)
    clients = {"viewer": rescue_tenant.add_member("v", "viewer"), "admin": rescue_tenant.admin_client, "agent": team}
    tools_by_kind = {}
    for kind, client in clients.items():
        with connect_mcp(rescue_tenant.url, client.token) as tools:
            tools_by_kind[kind] = tools.list_tools()
            if kind != "agent":
                seq_before = rescue_tenant.seq
                assert "no such tool" in tools.call_expecting_error("retract", fact=quarantined_fact["id"], reason="r")
                override_arguments = {"id": "1", "subject": "C-5", "claims": build_claims(live_victims=2), "note": "n"}
                assert tools.call_expecting_error("report", **override_arguments).startswith("invalid")
                assert rescue_tenant.seq == seq_before
            if kind == "admin":
                assert tools("report", **override_arguments, on_behalf_of="t")["facts"][0]["reason"] == "fenced"
    assert set(tools_by_kind["viewer"]) == READ_ONLY_TOOLS
    assert set(tools_by_kind["admin"]) == READ_ONLY_TOOLS | {"report"}
    for name, tool in tools_by_kind["agent"].items():
        assert tool.annotations.read_only_hint == (name in READ_ONLY_TOOLS)
    assert rescue_tenant.get_belief_values("C-5", "live_victims") == []


def test_every_read_only_tool_returns_the_stored_data(rescue_tenant):
    team, other_team = rescue_tenant.add_agent("t"), rescue_tenant.add_agent("u")
    epoch = team.acquire_lease("C-5")
    first_fact = team.send_claim("C-5", "live_victims", 1, epoch=epoch, note="Tapping heard.")
    derived_fact = team.send_claim("C-5", "status", "rescue", epoch=epoch, cites=[first_fact])
    earlier_seq = rescue_tenant.seq
    team.send_claim("C-5", "live_victims", 3, epoch=epoch)
    fenced_fact = other_team.send_claim("C-5", "live_victims", 0)
    other_team.send_report("D-1", [], note="Gas.")
    with connect_mcp(rescue_tenant.url, team.token) as tools:
        briefing = tools("briefing")
        assert briefing["name"] == "t"
        assert briefing["role"] == "team"
        assert briefing["leases"][0]["epoch"] == epoch
        assert next(predicate for predicate in briefing["predicates"] if predicate["name"] == "live_victims")["guarded"]
        assert [subject["subject"] for subject in tools("subjects")["items"]] == ["C-5", "D-1"]
        assert [subject["subject"] for subject in tools("subjects", free=True)["items"]] == ["D-1"]
        assert tools("beliefs", predicate="live_victims")["items"][0]["value"] == 3
        assert tools("beliefs", predicate="live_victims", at_seq=earlier_seq)["items"][0]["value"] == 1
        assert tools("search", q="rescue")["items"][0]["fact"] == derived_fact["id"]
        assert tools("disputes")["items"][0]["fact"]["id"] == fenced_fact["id"]
        assert [fact["id"] for fact in tools("stale_conclusions")["items"]] == [derived_fact["id"]]
        assert "not in charge" in tools("why", fact=fenced_fact["id"])["account"]
        assert [source["name"] for source in tools("sources")["items"]] == ["t", "u"]
        assert tools("blast_radius", source="t")["count"] == 3
        dossier = tools("dossier", subject="C-5")
        assert len(dossier["facts"]) == 4
        assert dossier["notes"][0]["note"] == "Tapping heard."
        assert dossier["complete"] is True
        assert tools("dossier", subject="C-5", at_seq=earlier_seq, limit=1)["complete"] is False
        inbox = tools("inbox", limit=1)
        assert inbox["alerts"][0]["urgent"] is True
        assert inbox["approvals"][0]["kind"] == "promote"
        assert inbox["complete"] is False
        assert tools("retract", fact=derived_fact["id"], reason="Too soon.")["status"] == "retracted"


def test_a_handover_succeeds_and_errors_include_advice(rescue_tenant):
    with (
        connect_mcp(rescue_tenant.url, rescue_tenant.add_agent("t").token) as day_tools,
        connect_mcp(rescue_tenant.url, rescue_tenant.add_agent("u").token) as night_tools,
    ):
        epoch = day_tools("take_lease", subject="C-5")["epoch"]
        day_tools("report", id="1", subject="C-5", epoch=epoch, claims=build_claims(status="search"))
        assert night_tools.call_expecting_error("take_lease", subject="C-5").splitlines()[::2] == [
            "held: t is in charge of C-5.",
            "Leave it to them and choose another: `subjects` with `free` lists open tasks.",
        ]
        assert "claims.0.valu: Extra" in night_tools.call_expecting_error(
            "report", id="1", subject="C-5", claims=[{"valu": 1}]
        )
        assert (
            "`briefing`" in night_tools("report", id="1", subject="D-1", claims=build_claims(colour="red"))["advice"][0]
        )

        day_tools("hand_over", subject="C-5", epoch=epoch, to="u")
        offer = night_tools("briefing")["offers"][0]["id"]
        packet = night_tools("handover", handover=offer)["packet"]
        assert night_tools.call_expecting_error(
            "take_over", handover=offer, packet=packet | {"beliefs": {}}
        ).startswith("mismatch")
        assert night_tools("take_over", handover=offer, packet=packet)["epoch"] > epoch
        assert "Still `report`" in day_tools.call_expecting_error("check_in", subject="C-5", epoch=epoch)


def test_result_size_is_bounded_and_pagination_is_complete(open_tenant):
    agent = open_tenant.add_agent("a")
    for report_index in range(6):
        facts = agent.send_report(
            "s", {f"p{report_index}.{claim_index}": "x" * 5000 for claim_index in range(20)}, note="y" * 20_000
        )["facts"]
    with connect_mcp(open_tenant.url, agent.token) as tools:
        predicates, page = [], {"next": 0}
        while page["next"] is not None:
            page = tools("beliefs", limit=1000, cursor=page["next"])
            assert len(json.dumps(page, ensure_ascii=False, separators=(",", ":"))) <= MAX_RESULT_LENGTH
            predicates += [belief["predicate"] for belief in page["items"]]
        assert len(set(predicates)) == len(predicates) == 120
        assert page["items"][0]["value"].endswith("[cut from 5,000 characters]")
        assert len(tools.start_call("dossier", subject="s", limit=1000).result().content[0].text) <= MAX_RESULT_LENGTH
        assert tools("why", fact=facts[0]["id"])["fact"]["value"] == "x" * 5000


def test_the_endpoint_requires_a_token_and_refuses_cross_origin_requests(open_tenant):
    url, rpc_request = f"{open_tenant.url}/mcp", {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    headers = {
        "Authorization": f"Bearer {open_tenant.admin_client.token}",
        "Accept": "application/json, text/event-stream",
    }
    assert parse_error(httpx.post(url, json=rpc_request)) == (401, "unauthenticated")
    assert (
        httpx.post(url, json=rpc_request, headers=headers | {"Origin": "http://elsewhere.example"}).status_code == 403
    )
    assert httpx.post(url, json=rpc_request, headers=headers | {"Host": "cordon.example"}).status_code == 200
    assert httpx.post(url, json=rpc_request | {"params": {"x": "x" * 2**20}}, headers=headers).status_code == 413


def test_the_mcp_command_reports_why_it_cannot_start(open_tenant):
    for url, expected_error in [
        (open_tenant.url, "does not know this token"),
        (f"http://127.0.0.1:{find_free_port()}", "Is it running"),
    ]:
        command = [sys.executable, str(ROOT / "manage.py"), "mcp", "--url", url, "--token", "wrong"]
        process = subprocess.run(command, capture_output=True, text=True, check=False, env=os.environ)
        assert process.returncode == 1, process.stderr
        assert process.stdout == "", process.stderr
        assert expected_error in process.stderr, process.stderr


def test_list_and_object_arguments_are_accepted_as_json_strings(open_tenant):
    with connect_mcp(open_tenant.url, open_tenant.add_agent("a").token) as tools:
        [fact] = tools("report", id="1", subject="api", claims=json.dumps(build_claims(load="[1]")), note="[2]")[
            "facts"
        ]
        tools("propose", id="p", subject="api", action='{"replicas": 10}', based_on=json.dumps([fact["id"]]))
        assert "claims" in tools.call_expecting_error("report", id="2", subject="api", claims="[not JSON")
    assert open_tenant.get_fact(fact)["value"] == "[1]"
    assert open_tenant.get_fact(fact)["note"] == "[2]"
    assert open_tenant.list_pending_approvals()[0]["action"] == {"replicas": 10}


def test_a_handover_packet_is_accepted_as_a_json_string(open_tenant):
    lead, successor = open_tenant.add_agent("a"), open_tenant.add_agent("b")
    offer = lead.post_json("/handovers", subject="api", epoch=lead.acquire_lease("api"), to="b")
    with connect_mcp(open_tenant.url, successor.token) as tools:
        assert tools("take_over", handover=offer["id"], packet=json.dumps(offer["packet"]))["epoch"] == 2


def test_input_schemas_have_no_references_and_destructive_tools_are_annotated(open_tenant):
    with connect_mcp(open_tenant.url, open_tenant.add_agent("a").token) as tools:
        tools_by_name = tools.list_tools()
    assert "$ref" not in json.dumps([tool.input_schema for tool in tools_by_name.values()])
    assert tools_by_name["take_over"].input_schema["properties"]["packet"]["type"] == "object"
    assert {name for name, tool in tools_by_name.items() if tool.annotations.destructive_hint} == {"retract", "execute"}


@pytest.mark.parametrize(
    ("method", "path"),
    [
        ("GET", "/.well-known/oauth-protected-resource/mcp"),
        ("GET", "/.well-known/oauth-authorization-server"),
        ("GET", "/.well-known/openid-configuration"),
        ("POST", "/register"),
    ],
)
def test_oauth_discovery_gets_a_readable_error(server_url, method, path):
    response = httpx.request(method, server_url + path)
    assert response.status_code == 404
    assert "Authorization: Bearer TOKEN" in response.json()["error_description"]
