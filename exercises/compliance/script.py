"""The steps of the compliance exercise. Agents keep no state outside the memory."""

from collections.abc import Iterator
from typing import Any

from exercises.compliance.register_data import (
    BILLING_CLAIM,
    CONSENT_CLAIM,
    CONSENT_GATE,
    INITIAL_REGISTER,
    SCHOOL_IMPORT,
    VENDOR,
)
from exercises.exercise_context import ExerciseContext
from exercises.story import Check, OperatorAction, Step, Story
from memory.domain.approvals.decisions import VOID_CAUSE_MESSAGES
from memory.domain.errors import ConflictError, NotFoundError
from memory.services import actions, conditions, leases, task_queue
from memory.services.approvals import ApprovalView
from memory.services.explanation import explain_fact
from memory.services.facts import FactView
from memory.services.schemas import Paging

AGENT_A, AGENT_B, WORKER, ENGINEERING = "agent-a", "agent-b", "worker", "engineering"
TASK_SUBJECT = "fix the bypass"
REFUSAL_DESCRIPTIONS = {
    "rejected": "The fix was rejected",
    "expired": "The fix has expired",
    "fenced": "Agent B no longer holds the task",
}
INFERENCES = {"impact": "Switching the import off would harm no one", "remedy": "So it can simply be switched off"}


def get_latest_fact(context: ExerciseContext, subject: str, predicate: str) -> FactView:
    """Return the latest fact for `subject` and `predicate`, regardless of its status."""
    return context.list_facts(subject=subject, predicate=predicate)[-1]


def report_conclusion(
    context: ExerciseContext, agent: str, report_id: str, subject: str, predicate: str, value: str, *cited_ids: str
) -> str:
    claim = {"predicate": predicate, "value": value, "derived_from": list(cited_ids)}
    return context.send_report(agent, report_id, subject, [claim]).facts[0].id


def count_passing_checks(context: ExerciseContext) -> int:
    return sum(check.passes for check in conditions.list_checks(context.coordinator, conditions.CheckQuery()).items)


def list_open_tasks(context: ExerciseContext, agent: str) -> list[str]:
    return [task.subject for task in task_queue.list_tasks(context.get_agent_caller(agent), Paging()).items]


def find_proposal(context: ExerciseContext, agent: str) -> ApprovalView | None:
    return next((approval for approval in context.list_approvals(kind="action") if approval.proposer == agent), None)


def propose_fix(context: ExerciseContext, agent: str, action: dict[str, Any], note: str, *cited_ids: str) -> None:
    bypass = get_latest_fact(context, SCHOOL_IMPORT, "bypasses").id
    payload = {
        "id": "fix",
        "subject": TASK_SUBJECT,
        "action": action,
        "note": note,
        "based_on": [bypass, get_latest_fact(context, VENDOR, "handshake").id, *cited_ids],
        "retracts": [bypass],
        "claims": [{"subject": VENDOR, "predicate": "handshake", "value": True}],
    }
    actions.create_proposal(context.get_agent_caller(agent), actions.ProposalIn.parse(payload))


def try_execute_fix(context: ExerciseContext, agent: str, attempt_id: str, epoch: int) -> str:
    """Execute agent B's proposed action as `agent`. Return "granted", the conflict code, or "missing" if B has no
    proposal.
    """
    fix_proposal = find_proposal(context, AGENT_B)
    if fix_proposal is None:
        return "missing"
    try:
        actions.execute_action(
            context.get_agent_caller(agent),
            fix_proposal.id,
            actions.ExecutionIn(id=attempt_id, epoch=epoch, action=fix_proposal.action),
        )
    except ConflictError as error:
        return error.code
    return "granted"


def load_register(context: ExerciseContext) -> Iterator[Check]:
    for name, role in {AGENT_A: "auditor", AGENT_B: "auditor", WORKER: "engineer", ENGINEERING: "engineer"}.items():
        context.register_agent(name, role)
    for subject, claims in INITIAL_REGISTER.items():
        context.send_report(ENGINEERING, subject, subject, claims)
    report_conclusion(
        context, AGENT_A, "billing", BILLING_CLAIM, "verdict", "pass", get_latest_fact(context, "billing", "premise").id
    )
    yield Check("Five of the eight checks pass", count_passing_checks(context) == 5)


def run_audit(context: ExerciseContext) -> Iterator[Check]:
    checks = conditions.list_checks(context.get_agent_caller(AGENT_A), conditions.CheckQuery()).items
    breaches = [failure.fact for check in checks for failure in check.failures if failure.fact]
    report_conclusion(context, AGENT_A, "verdict", CONSENT_CLAIM, "verdict", "fail", *breaches)
    cited_id = get_latest_fact(context, SCHOOL_IMPORT, "premise").id
    for subject, premise in INFERENCES.items():
        cited_id = report_conclusion(context, AGENT_A, subject, subject, "premise", premise, cited_id)
    propose_fix(
        context, AGENT_A, {"switch_off": SCHOOL_IMPORT, "strict_handshake": VENDOR}, "Nobody uses the import.", cited_id
    )
    context.send_report(
        AGENT_A, "task", TASK_SUBJECT, {"kind": "task", "description": f"{SCHOOL_IMPORT} goes round the {CONSENT_GATE}"}
    )
    yield Check("It found the bypass", get_latest_fact(context, SCHOOL_IMPORT, "bypasses").id in breaches)
    yield Check("A failing verdict is believed", context.get_believed_value(CONSENT_CLAIM, "verdict") == "fail")
    yield Check(
        "A fix is proposed, and a task is left",
        bool(find_proposal(context, AGENT_A)) and list_open_tasks(context, AGENT_A) == [TASK_SUBJECT],
    )


def lease_task_to_worker(context: ExerciseContext) -> Iterator[Check]:
    yield Check(
        "The worker holds the task",
        context.try_take_lease(WORKER, TASK_SUBJECT) == WORKER and not list_open_tasks(context, AGENT_B),
    )


def take_over_task(context: ExerciseContext) -> Iterator[Check]:
    for task in list_open_tasks(context, AGENT_B):
        context.try_take_lease(AGENT_B, task)
    lead_lease = context.find_lead_lease(TASK_SUBJECT)
    yield Check(
        "Agent B holds the task, at epoch 2", bool(lead_lease and (lead_lease.holder, lead_lease.epoch) == (AGENT_B, 2))
    )


def report_import_usage(context: ExerciseContext) -> Iterator[Check]:
    context.send_report(ENGINEERING, "usage", SCHOOL_IMPORT, {"premise": "Forty schools use it every day"})
    first_proposal = find_proposal(context, AGENT_A)
    yield Check(
        "What rested on the premise is stale, two steps deep",
        all(get_latest_fact(context, subject, "premise").stale for subject in INFERENCES),
    )
    yield Check("A's proposal is void", bool(first_proposal and first_proposal.status == "void"))
    yield Check(
        "The claim about billing is untouched", get_latest_fact(context, BILLING_CLAIM, "verdict").is_valid_basis
    )


def propose_second_fix(context: ExerciseContext) -> Iterator[Check]:
    action = {"route": SCHOOL_IMPORT, "through": CONSENT_GATE, "strict_handshake": VENDOR}
    note = "The schools keep their import, and guardians are asked first. To go back, restore the old route."
    propose_fix(context, AGENT_B, action, note, get_latest_fact(context, SCHOOL_IMPORT, "premise").id)
    yield Check(
        "It cannot run before a person allows it", try_execute_fix(context, AGENT_B, "too-soon", 2) == "not_approved"
    )


def is_fix_decided(context: ExerciseContext) -> bool:
    fix_proposal = find_proposal(context, AGENT_B)
    return fix_proposal is None or fix_proposal.status != "pending"


def execute_with_expired_lease(context: ExerciseContext) -> Iterator[Check]:
    proposal_before, passing_count = find_proposal(context, AGENT_B), count_passing_checks(context)
    result_code = try_execute_fix(context, WORKER, "late", 1)
    proposal_after = find_proposal(context, AGENT_B)
    yield Check(f"It is refused: {result_code}", result_code != "granted")
    yield Check(
        "Nothing has changed",
        bool(proposal_before and proposal_after and proposal_before.status == proposal_after.status)
        and count_passing_checks(context) == passing_count,
    )


def is_bypass_fixed(context: ExerciseContext) -> bool:
    has_bypass = context.find_belief(SCHOOL_IMPORT, "bypasses") is not None
    return not has_bypass and context.get_believed_value(VENDOR, "handshake") is True


def describe_unexecuted_fix(fix_proposal: ApprovalView, result_code: str) -> str:
    if fix_proposal.reversed_by:
        return "The approval was reversed"
    if fix_proposal.void_cause:
        return f"The fix no longer applies: {VOID_CAUSE_MESSAGES[fix_proposal.void_cause]}"
    return REFUSAL_DESCRIPTIONS.get(result_code, f"Cordon refuses the execution ({result_code})")


def execute_approved_fix(context: ExerciseContext) -> Iterator[Check]:
    passing_count = count_passing_checks(context)
    result_code, fix_proposal = try_execute_fix(context, AGENT_B, "first", 2), find_proposal(context, AGENT_B)
    if fix_proposal is None:
        raise NotFoundError("proposal")
    if result_code != "granted":
        context.journal.narration = (
            f"{describe_unexecuted_fix(fix_proposal, result_code)}, so agent B executes nothing."
        )
        yield Check("The register is unchanged", count_passing_checks(context) == passing_count)
        return
    actions.report_outcome(context.get_agent_caller(AGENT_B), fix_proposal.id, actions.OutcomeIn(result="succeeded"))
    if fix_proposal.edited_by:
        effect = "That closes the bypass." if is_bypass_fixed(context) else "The register still shows a breach."
        context.journal.narration = f"Agent B executes the fix as it was edited. {effect}"
        yield Check("That used the approval", fix_proposal.status == "executed")
    else:
        handshake = get_latest_fact(context, VENDOR, "handshake")
        earlier_bypass = context.list_facts(subject=SCHOOL_IMPORT, predicate="bypasses", at_seq=handshake.seq - 1)[-1]
        yield Check("The bypass is gone, and the handshake is on", is_bypass_fixed(context))
        yield Check(
            "That was one write, which used the approval",
            earlier_bypass.status == "active" and fix_proposal.status == "executed",
        )
    yield Check("A second execution is refused", try_execute_fix(context, AGENT_B, "second", 2) == "used")


def record_passing_verdict(context: ExerciseContext) -> Iterator[Check]:
    fix_proposal, handshake = find_proposal(context, AGENT_B), get_latest_fact(context, VENDOR, "handshake")
    if not (fix_proposal and fix_proposal.status == "executed" and is_bypass_fixed(context)):
        context.journal.narration = "Agent B has not fixed the breach, so it records no verdict."
        yield Check("No passing verdict is recorded", not context.list_facts(subject=CONSENT_CLAIM, writer=AGENT_B))
        return
    verdict = report_conclusion(context, AGENT_B, "verdict", CONSENT_CLAIM, "verdict", "pass", handshake.id)
    context.send_report(AGENT_B, "done", TASK_SUBJECT, {"status": "done"}, epoch=2)
    explanation, action = (
        explain_fact(context.coordinator, verdict),
        explain_fact(context.coordinator, handshake.id).action,
    )
    yield Check("All eight checks pass", count_passing_checks(context) == 8)
    yield Check("B's verdict supersedes A's", bool(explanation.replaced and explanation.replaced.writer == AGENT_A))
    yield Check(
        "The trail is unbroken: B's verdict, the approved action, the bypass that A's verdict cites",
        bool(
            explanation.replaced
            and explanation.cites[0].id == handshake.id
            and action
            and action.id == fix_proposal.id
            and set(fix_proposal.retracts) <= set(explanation.replaced.derived_from)
        ),
    )
    yield Check("No task is left", not list_open_tasks(context, AGENT_B) and not context.list_leases())


def advance_time(context: ExerciseContext, until: str) -> None:
    """Advance the clock to `until`. Only agent B checks in, so the worker's lease expires."""
    context.advance_clock(context.parse_time(until))
    if (lead_lease := context.find_lead_lease(TASK_SUBJECT)) and lead_lease.holder == AGENT_B:
        leases.record_check_in(
            context.get_agent_caller(AGENT_B), leases.CheckIn(subject=TASK_SUBJECT, epoch=lead_lease.epoch)
        )


DECIDE_FIX = OperatorAction(
    "As the compliance officer, approve or reject agent B's fix in the inbox.",
    is_fix_decided,
    lambda context: context.approve_pending(
        TASK_SUBJECT, "action", "It keeps the schools working, and asks the guardians."
    ),
)

OPENING_STEPS = [
    Step(
        "09:00",
        "The register is loaded: provisions, controls and the flows that they watch.",
        load_register,
        link="checks/",
    ),
    Step(
        "09:05", "Agent A audits it, proposes switching the school import off, and exits.", run_audit, new_process=True
    ),
    Step("09:10", "A worker takes the task, and hangs.", lease_task_to_worker, new_process=True),
    Step("09:25", "Its lease has run out. Agent B starts cold, and looks for work.", take_over_task, new_process=True),
    Step("09:30", "Engineering finds that the import is in daily use.", report_import_usage, link="doubts/?show=stale"),
    Step("09:35", "Agent B proposes another fix.", propose_second_fix, link="checks/"),
]
REMAINING_STEPS = [
    Step(
        "09:40",
        "The worker wakes, and tries to execute the fix on its old lease.",
        execute_with_expired_lease,
        DECIDE_FIX,
    ),
    Step("09:45", "Agent B executes the approved fix.", execute_approved_fix, link="decisions/"),
    Step("09:50", "Agent B records its verdict, and closes the task.", record_passing_verdict, link="checks/"),
]

COMPLIANCE_STORY = Story(
    "compliance",
    "Compliance exercise",
    "compliance",
    [*OPENING_STEPS, *REMAINING_STEPS],
    len(OPENING_STEPS),
    advance_time=advance_time,
)
