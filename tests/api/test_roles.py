"""Authorization of every API operation and console form, for each role."""

import re

import httpx

from approvals import urls as inbox_urls
from exercises import urls as exercise_urls
from memory.assistant import urls as agent_urls
from memory.imports import urls as import_urls
from memory.services.tenants import read_built_in_policy
from memory.views import urls as page_urls

ROLES = ["admin", "coordinator", "viewer", "agent"]
ALL_ROLES, WRITER_ROLES, OPERATOR_ROLES, ADMIN_ONLY, AGENT_ONLY = (
    ROLES,
    ["admin", "coordinator", "agent"],
    ROLES[:2],
    ROLES[:1],
    ROLES[3:],
)
LEASE = {"subject": "s", "epoch": 9, "on_behalf_of": "a"}
DECISION = {"decision": "approve", "version": 0}
REASON = {"reason": "r"}

RESTRICTED_OPERATIONS = {
    "POST /reports": (WRITER_ROLES, {"id": "1", "subject": "s", "note": "n"}),
    "POST /reports/batch": (WRITER_ROLES, {"reports": []}),
    "POST /reports/parse": (WRITER_ROLES, {"subject": "s"}),
    "POST /leases": (WRITER_ROLES, {"subject": "s", "agent": "a"}),
    "POST /leases/check-in": (WRITER_ROLES, LEASE),
    "POST /leases/release": (WRITER_ROLES, LEASE),
    "POST /leases/reassign": (OPERATOR_ROLES, {"subject": "none"}),
    "POST /handovers": (WRITER_ROLES, LEASE | {"to": "b"}),
    "POST /handovers/{id}/read-back": (
        WRITER_ROLES,
        {"on_behalf_of": "a", "packet": {"beliefs": {}, "hazards": {}, "open_items": [], "digest": ""}},
    ),
    "POST /memories": (WRITER_ROLES, {"text": "t"}),
    "POST /playbooks": (WRITER_ROLES, {"name": "p", "text": "t"}),
    "POST /playbooks/{name}/confirm": (OPERATOR_ROLES, {"version": 0}),
    "POST /merges": (WRITER_ROLES, {"subject": "s", "into": "s"}),
    "POST /subjects/query": (ALL_ROLES, {"where": {"q": "secret"}}),
    "POST /facts/{id}/retract": (WRITER_ROLES, REASON),
    "POST /facts/{id}/decision": (OPERATOR_ROLES, DECISION),
    "POST /proposals": (WRITER_ROLES, {"id": "1", "subject": "s", "action": {}, "based_on": [], "on_behalf_of": "a"}),
    "POST /approvals/{id}/decision": (OPERATOR_ROLES, DECISION),
    "POST /approvals/{id}/reverse": (OPERATOR_ROLES, REASON),
    "POST /approvals/{id}/execute": (AGENT_ONLY, {"id": "1", "epoch": 1, "action": {}}),
    "POST /approvals/{id}/outcome": (WRITER_ROLES, {"result": "failed"}),
    "POST /approvals/{id}/withdraw": (AGENT_ONLY, {}),
    "POST /tool-calls": (AGENT_ONLY, {"id": "2", "tool": "t", "args": {}}),
    "POST /hooks/claude-code": (AGENT_ONLY, {"hook_event_name": "Stop"}),
    "POST /tasks/claim": (AGENT_ONLY, {}),
    "POST /tasks/finish": (AGENT_ONLY, {"subject": "s", "epoch": 9}),
    "POST /rules/replay": (ADMIN_ONLY, {"toml": read_built_in_policy("open")}),
    "POST /inbox/dismiss": (OPERATOR_ROLES, REASON | {"items": []}),
    "POST /alerts/{id}/acknowledge": (OPERATOR_ROLES, {"version": 0}),
    "POST /alerts/{id}/snooze": (OPERATOR_ROLES, {"version": 0, "seconds": 1}),
    "POST /alerts/{id}/resolve": (OPERATOR_ROLES, {"version": 0, "outcome": "o"}),
    "PUT /sources/{name}": (OPERATOR_ROLES, {"trust": 1}),
    "POST /sources/{name}/revoke": (OPERATOR_ROLES, REASON),
    "POST /sources/{name}/reinstate": (OPERATOR_ROLES, REASON),
    "POST /inbound/{sender}": (AGENT_ONLY, {"alerts": []}),
    "POST /observations": (WRITER_ROLES, {"id": "1", "subject": "s", "text": "t", "on_behalf_of": "a"}),
    "POST /assistant": (OPERATOR_ROLES, {"question": "q"}),
    "POST /crew/observations": (OPERATOR_ROLES, {"agent": "triage", "subject": "s", "source": "feed", "text": "t"}),
    "POST /crew/tasks": (OPERATOR_ROLES, {"task": "update", "subject": "s"}),
    "POST /agents/pause": (OPERATOR_ROLES, {"agent": "b"}),
    "POST /agents/resume": (OPERATOR_ROLES, {"agent": "b"}),
    "POST /agents/calls": (OPERATOR_ROLES, {"agent": "b"}),
    "POST /roll-call": (OPERATOR_ROLES, None),
    "POST /redactions": (ADMIN_ONLY, {"text": "nothing", "reason": "r", "dry_run": True}),
    "POST /agents": (ADMIN_ONLY, {"name": "c", "role": "team"}),
    "PUT /policy": (ADMIN_ONLY, {"toml": read_built_in_policy("open")}),
    "GET /targets": (ADMIN_ONLY, None),
    "POST /targets": (ADMIN_ONLY, {"address": "nonsense"}),
    "POST /targets/{id}/try": (ADMIN_ONLY, None),
    "DELETE /targets/{id}": (ADMIN_ONLY, None),
    "GET /slack": (ADMIN_ONLY, None),
    "PUT /slack": (ADMIN_ONLY, {"bot_token": "invalid", "app_token": "invalid"}),
    "DELETE /slack": (ADMIN_ONLY, None),
    "POST /exercise/{control}": (OPERATOR_ROLES, None),
}
QUERIES = {"/search": {"q": "secret"}, "/dossier": {"subject": "s"}, "/in-transit": {"at_seq": 1}}


def get_status(response):
    """Return the HTTP status or, for Claude Code's hook, the one that its denial stands for."""
    statuses = {"request (unauthenticated)": 401, "request (forbidden)": 403}
    return next((status for text, status in statuses.items() if text in response.text[:200]), response.status_code)


def test_each_operation_is_allowed_only_for_its_roles(make_tenant):
    harness, other_harness = make_tenant("open"), make_tenant("open")
    clients = [
        harness.admin_client,
        harness.add_member("deputy"),
        harness.add_member("onlooker", "viewer"),
        harness.add_agent("a"),
    ]
    harness.add_agent("b")
    harness.set_trust("secret-feed")
    fact = clients[3].send_claim("s", "p", "secret", hedged=True, note="secret")
    clients[3].send_claim("s", "q", "secret", source="secret-feed")
    clients[3].send_report("s", [], note="secret")
    ids = {
        "facts": fact["id"],
        "approvals": harness.list_pending_approvals()[0]["id"],
        "alerts": harness.admin_client.list_items("/alerts")[0]["id"],
    }

    paths = harness.admin_client.get_json("/openapi.json")["paths"]
    operations = [(method.upper(), path.removeprefix("/api/v1")) for path in paths for method in paths[path]]
    assert {f"{method} {path}" for method, path in operations if method != "GET"} <= RESTRICTED_OPERATIONS.keys()
    for method, route in operations:
        allowed_roles, body = RESTRICTED_OPERATIONS.get(f"{method} {route}", (ALL_ROLES, None))
        path = route.format(id=ids.get(route.split("/")[1], 1), name="secret-feed", control="pause", sender="grafana")
        request = {"method": method, "url": path, "json": body, "params": QUERIES.get(route)}
        if route.endswith("/withdraw"):
            request["url"] = route.format(
                id=clients[3].post_json("/proposals", id="w", subject="s", action={})["approval"]
            )
        initial_seq = harness.seq
        outsider_response, anonymous_response = (
            other_harness.admin_client.request(**request),
            harness.create_client("none").request(**request),
        )
        assert get_status(anonymous_response) == (200 if route in ("/health", "/alive") else 401), route
        assert harness.seq == initial_seq, route
        assert '"secret"' not in outsider_response.text, route
        for role, client in zip(ROLES, clients, strict=True):
            initial_seq, response = harness.seq, client.request(**request)
            assert (get_status(response) != 403) == (role in allowed_roles), (route, role)
            assert response.status_code < 500, (route, role)
            assert role in allowed_roles or harness.seq == initial_seq, (route, role)


def test_every_form_refuses_bearer_tokens_and_viewers(make_tenant):
    harness = make_tenant("open")
    agent, _ = harness.add_agent("a"), harness.add_member("onlooker", "viewer")
    fact = agent.send_claim("s", "p", 1, hedged=True)
    [approval] = harness.list_pending_approvals()
    form = (
        DECISION
        | REASON
        | {"version": harness.seq, "name": "a", "subject": "s", "agent": "triage", "into": "t", "trust": 1}
    )
    form |= {
        "result": "failed",
        "outcome": "o",
        "role": "lead",
        "address": "a@example.org",
        "items": f"{harness.seq} {approval['id']}",
    }
    form |= {"question": "q", "task": "update", "source": "feed", "text": "t"}
    form |= {"bot_token": "invalid", "app_token": "invalid"}
    ids = {"fact_id": fact["id"], "control": "pause", "seq": "1", "upload_id": "1"}
    initial_seq, viewer, form_count = harness.seq, harness.create_browser("onlooker"), 0
    for route in [
        *inbox_urls.urlpatterns,
        *page_urls.urlpatterns,
        *agent_urls.urlpatterns,
        *import_urls.urlpatterns,
        *exercise_urls.urlpatterns,
    ]:
        path = harness.tenant.get_absolute_url() + re.sub(
            r"<\w+:(\w+)>", lambda match: ids.get(match[1], approval["id"]), str(route.pattern)
        )
        assert httpx.post(harness.url + path, data=form, headers=agent.headers).status_code == 403
        if viewer.get(path).status_code == 405:
            assert viewer.post(path, form).status_code == 403, path
            form_count += 1
    assert harness.seq == initial_seq
    assert form_count > 10


def test_only_the_health_checks_answer_without_a_token(server_url):
    paths = httpx.get(f"{server_url}/api/v1/openapi.json").json()["paths"]
    with httpx.Client(base_url=server_url) as client:
        open_paths = {
            path
            for path, methods in paths.items()
            for method in methods
            if client.request(method, re.sub(r"{\w+}", "x", path)).status_code != 401
        }
    assert open_paths == {"/api/v1/health", "/api/v1/hooks/claude-code", "/api/v1/alive"}
