"""Time every common call, through each interface, on a populated tenant."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from typing import Any

import httpx

from bench.browser import open_websocket
from bench.seed_data import BUSY_SUBJECT, SeededTenant, compute_fact_id
from cordon_client import Cordon
from tests.support.api_client import ApiClient
from tests.support.instance import CordonInstance
from tests.support.mcp_client import connect_mcp

PAGES = ["", "board/", "teams/", "radio/", "brief/", "decisions/", "doubts/", "sources/", "graph/", "audit/"]
TRANSPORTS = ("http", "stdio")

_unique_numbers = count(time.time_ns())


class CallTimer:
    def __init__(self, instance: CordonInstance, tenant: SeededTenant, browser: httpx.Client, stack: ExitStack) -> None:
        self.instance, self.tenant, self.browser, self.agent = instance, tenant, browser, tenant.survey_agent
        self.durations_ms: dict[str, list[float]] = defaultdict(list)
        self.tools = {
            name: stack.enter_context(connect_mcp(instance.url, self.agent.token, name)) for name in TRANSPORTS
        }
        self.client = stack.enter_context(
            Cordon(instance.url, self.agent.token, outbox=instance.directory / tenant.slug)
        )
        self.middle_event = self.agent.get_json("/events", after=self.agent.get_json("/me")["seq"] // 2, limit=1)[
            "items"
        ][0]

    @contextmanager
    def measure_call(self, name: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.durations_ms[name].append((time.perf_counter() - started) * 1000)

    def build_report(self) -> dict[str, Any]:
        claim = {"predicate": "missing", "value": self.tenant.rng.randrange(200)}
        return {"id": f"r{next(_unique_numbers)}", "subject": self.tenant.choose_subject(), "claims": [claim]}

    def time_post(self, name: str, sender: ApiClient, path: str, /, **body: object) -> Any:
        with self.measure_call(f"REST: {name}"):
            return sender.post_json(path, **body)

    def time_writes(self) -> None:
        agent, admin_client, (day_team, night_team) = self.agent, self.tenant.admin_client, self.tenant.teams[:2]
        [fact] = self.time_post("report", agent, "/reports", **self.build_report())["facts"]
        self.time_post("retract", agent, f"/facts/{fact['id']}/retract", reason="A mistake.")
        self.time_post("batch of 10", agent, "/reports/batch", reports=[self.build_report() for _ in range(10)])
        subject = f"new {next(_unique_numbers)}"
        epoch = self.time_post("take a lease", day_team, "/leases", subject=subject)["epoch"]
        self.time_post("check in", day_team, "/leases/check-in", subject=subject, epoch=epoch)
        cited_ids = [day_team.send_claim(subject, "hazards", "gas")["id"]]
        approval_request = self.time_post(
            "propose", day_team, "/proposals", id=subject, subject=subject, action={}, based_on=cited_ids
        )
        path = f"/approvals/{approval_request['approval']}"
        self.time_post("approve", admin_client, f"{path}/decision", decision="approve", version=approval_request["seq"])
        self.time_post("execute", day_team, f"{path}/execute", id="1", epoch=epoch, action={})
        day_team.post_json(f"{path}/outcome", result="succeeded")
        offer = self.time_post("offer a handover", day_team, "/handovers", subject=subject, epoch=epoch, to="team-1")
        epoch = self.time_post(
            "read it back", night_team, f"/handovers/{offer['id']}/read-back", packet=offer["packet"]
        )["epoch"]
        self.time_post("release", night_team, "/leases/release", subject=subject, epoch=epoch)
        approval_request = day_team.post_json("/merges", subject=self.tenant.choose_subject(), into=subject)
        path = f"/approvals/{approval_request['approval']}"
        self.time_post("merge", admin_client, f"{path}/decision", decision="approve", version=approval_request["seq"])
        self.time_post("undo a merge", admin_client, f"{path}/reverse", reason="A mistake.")
        admin_client.put(f"/sources/{subject}", json={"trust": 0.9}).raise_for_status()
        agent.post_json("/reports", **self.build_report(), source=subject)
        self.time_post("revoke a small source", admin_client, f"/sources/{subject}/revoke", reason="Wrong.")

    def time_reads(self) -> None:
        choose_subject, middle_event = self.tenant.choose_subject, self.middle_event
        reads: dict[str, tuple[str, dict[str, object]]] = {
            "beliefs": ("/beliefs", {"subject": choose_subject()}),
            "beliefs at a seq": ("/beliefs", {"subject": choose_subject(), "at_seq": middle_event["seq"]}),
            "beliefs known at a time": ("/beliefs", {"subject": choose_subject(), "known_at": middle_event["at"]}),
            "beliefs valid at a time": ("/beliefs", {"subject": choose_subject(), "valid_at": middle_event["at"]}),
            "beliefs of the busy subject": ("/beliefs", {"subject": BUSY_SUBJECT}),
            "the same at a seq": ("/beliefs", {"subject": BUSY_SUBJECT, "at_seq": middle_event["seq"]}),
            "the same valid at a time": ("/beliefs", {"subject": BUSY_SUBJECT, "valid_at": middle_event["at"]}),
            "its latest facts": ("/facts", {"subject": BUSY_SUBJECT, "newest_first": True, "limit": 20}),
            "a subject's facts": ("/facts", {"subject": choose_subject()}),
            "why": (f"/facts/{compute_fact_id('survey', choose_subject()[1:])}/why", {}),
            "dossier": ("/dossier", {"subject": choose_subject()}),
            "search for a name": ("/search", {"q": choose_subject()}),
            "search for a common word": ("/search", {"q": "road", "limit": 20}),
            "search for a word of a long history": ("/search", {"q": "missing", "limit": 20}),
            "tasks": ("/tasks", {"limit": 10}),
            "leases": ("/leases", {}),
            "pending approvals": ("/approvals", {"status": "pending", "limit": 20}),
            "disputes": ("/disputes", {"limit": 20}),
            "events": ("/events", {"after": middle_event["seq"], "limit": 20}),
        }
        for name, (path, query) in reads.items():
            with self.measure_call(f"REST: {name}"):
                self.agent.get_json(path, **query)

    def time_mcp_and_client(self) -> None:
        for transport, tools in self.tools.items():
            with self.measure_call(f"MCP over {transport}: report"):
                tools("report", **self.build_report())
            with self.measure_call(f"MCP over {transport}: beliefs"):
                tools("beliefs", subject=self.tenant.choose_subject())
        with self.measure_call("Client: report"):
            self.client.report(self.tenant.choose_subject(), {"missing": 1}).wait()
        with self.measure_call("Client: beliefs"):
            self.client.beliefs(self.tenant.choose_subject())

    def time_pages(self) -> None:
        subject = self.tenant.choose_subject()
        for page in (*PAGES, f"subject/?name={subject}", f"search/?q={subject}"):
            with self.measure_call(f"Page: {page.partition('/')[0] or 'inbox'}"):
                self.browser.get(f"/t/{self.tenant.slug}/{page}").raise_for_status()
        with (
            open_websocket(self.browser, self.tenant.slug) as socket,
            self.measure_call("Websocket: from a report to its news"),
        ):
            self.agent.post_json("/reports", **self.build_report())
            socket.recv()

    def time_command(self) -> None:
        with self.measure_call("Command: create_operator"):
            self.instance.run_command(
                "create_operator", f"person{next(_unique_numbers)}", "--tenant", self.tenant.slug, "--role", "viewer"
            ).check_returncode()
