"""Drills that trigger real failure cases. Two drill teams call the ordinary agent tools on a dedicated subject."""

import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from secrets import token_hex
from typing import Any, NamedTuple

from memory.assistant.tool_client import ToolClient
from memory.domain.errors import ConflictError, DomainError
from memory.services import decisions, exercise, leases, sources
from memory.services.caller import COORDINATORS, Caller
from memory.services.overview import get_tenant_state

DRILL_SUBJECT, FIRST_TEAM, SECOND_TEAM = "drill", "drill-1", "drill-2"


class ToolCallRecord(NamedTuple):
    """One call made during a drill. `request` and `response` are JSON."""

    caller_name: str
    tool: str
    request: str
    response: str
    had_no_effect: bool


class DrillRunner:
    """Runs a drill and records each call in `exchanges`."""

    def __init__(self, caller: Caller) -> None:
        self.caller, self.policy, self.exchanges = caller, get_tenant_state(caller).policy, list[ToolCallRecord]()

    def call_tool(self, team: str, tool: str, /, **arguments: Any) -> dict[str, Any]:
        try:
            response = ToolClient(replace(self.caller, name=team, role="agent")).call_tool(tool, **arguments)
            had_no_effect = bool(response.get("advice")) or response.get("duplicate", False)
        except DomainError as error:
            response, had_no_effect = error.to_problem_details(), True
        self.exchanges.append(ToolCallRecord(team, tool, json.dumps(arguments), json.dumps(response), had_no_effect))
        return response

    def take_lease(self, team: str) -> int:
        response = self.call_tool(team, "take_lease", subject=DRILL_SUBJECT)
        if "code" in response:
            raise ConflictError(response["code"], f"The drill could not begin. {response['detail']}")
        return int(response["epoch"])

    def send_fenced_write(self, team: str, epoch: int | None, report_id: str | None = None) -> None:
        """Report a guarded claim at `epoch`.

        If the policy has no guarded predicate and `report_id` is None, send a check-in, which is fenced in the same
        way.
        """
        guarded_values = [
            (name, rule.choices[0])
            for name, rule in self.policy.literal_predicates.items()
            if rule.guarded and rule.choices
        ]
        if guarded_values or report_id:
            claims = [{"predicate": name, "value": value} for name, value in guarded_values[:1]]
            self.call_tool(
                team,
                "report",
                id=report_id or token_hex(4),
                subject=DRILL_SUBJECT,
                epoch=epoch,
                claims=claims,
                note="A drill.",
            )
        else:
            self.call_tool(team, "check_in", subject=DRILL_SUBJECT, epoch=epoch or 0)

    def write_at_old_epoch(self) -> None:
        epoch = self.take_lease(FIRST_TEAM)
        self.call_tool(FIRST_TEAM, "release_lease", subject=DRILL_SUBJECT, epoch=epoch)
        self.take_lease(SECOND_TEAM)
        self.send_fenced_write(FIRST_TEAM, epoch)

    def write_at_future_epoch(self) -> None:
        self.send_fenced_write(FIRST_TEAM, self.take_lease(FIRST_TEAM) + 1)

    def write_without_lease(self) -> None:
        self.send_fenced_write(FIRST_TEAM, None)

    def resend_report(self) -> None:
        epoch, report_id = self.take_lease(FIRST_TEAM), token_hex(4)
        for _ in range(2):
            self.send_fenced_write(FIRST_TEAM, epoch, report_id)

    def race_for_lease(self) -> None:
        with ThreadPoolExecutor(2) as executor:
            list(
                executor.map(
                    lambda team: self.call_tool(team, "take_lease", subject=DRILL_SUBJECT), (FIRST_TEAM, SECOND_TEAM)
                )
            )

    def send_wrong_read_back(self) -> None:
        offer = self.call_tool(
            FIRST_TEAM, "hand_over", subject=DRILL_SUBJECT, epoch=self.take_lease(FIRST_TEAM), to=SECOND_TEAM
        )
        if packet := offer.get("packet"):
            self.call_tool(
                SECOND_TEAM, "take_over", handover=offer["id"], packet=packet | {"hazards": {"gas": "leaking"}}
            )

    def reuse_approval(self) -> None:
        epoch, action = self.take_lease(FIRST_TEAM), {"drill": "do nothing"}
        proposal = self.call_tool(
            FIRST_TEAM, "propose", id=token_hex(4), subject=DRILL_SUBJECT, action=action, based_on=[]
        )
        decision = decisions.DecisionIn(
            decision="approve", version=get_tenant_state(self.caller).version, reason="A drill."
        )
        decision_result = decisions.decide_approval(self.caller, proposal["approval"], decision)
        self.exchanges.append(
            ToolCallRecord(
                self.caller.name, "decision", '{"decision": "approve"}', decision_result.model_dump_json(), False
            )
        )
        for attempt in ("first", "second"):
            self.call_tool(FIRST_TEAM, "execute", approval=proposal["approval"], id=attempt, epoch=epoch, action=action)
            if attempt == "first":
                self.call_tool(FIRST_TEAM, "outcome", approval=proposal["approval"], result="succeeded")


DRILLS: dict[str, Callable[[DrillRunner], None]] = {
    "Write at an old epoch": DrillRunner.write_at_old_epoch,
    "Write at a future epoch": DrillRunner.write_at_future_epoch,
    "Write with no lease": DrillRunner.write_without_lease,
    "Send a report twice": DrillRunner.resend_report,
    "Race for one site": DrillRunner.race_for_lease,
    "Read a handover back wrongly": DrillRunner.send_wrong_read_back,
    "Approve an action, and run it twice": DrillRunner.reuse_approval,
}


def run_drill(caller: Caller, name: str) -> list[ToolCallRecord]:
    """Run the drill `name`, release its leases, and return the calls that it made."""
    caller.require_role(COORDINATORS)
    exercise.get_script(caller)
    drill = DrillRunner(caller)
    for team in (FIRST_TEAM, SECOND_TEAM):
        with suppress(ConflictError):
            role = next(iter(drill.policy.roles))
            sources.register_agent(replace(caller, role="admin"), sources.AgentIn(name=team, role=role))
    try:
        DRILLS[name](drill)
    finally:
        for lease in leases.list_leases(caller, leases.LeaseQuery(subject=DRILL_SUBJECT)).items:
            leases.release_lease(
                caller, leases.ReleaseIn(subject=DRILL_SUBJECT, epoch=lease.epoch, on_behalf_of=lease.holder)
            )
    return drill.exchanges
