"""Next-step hints for a model, by claim reason, approval status and error code.

A hint names only tools that are listed wherever it can occur: see `tool_listing.py`.
"""

from pydantic_core import to_json

from memory.domain.approvals.records import ApprovalStatus
from memory.domain.errors import DomainError
from memory.domain.facts.records import RejectionReason

_QUARANTINE_HINT = "It is stored, and waits for a person."
_DO_NOT_ACT_HINT = "Do not act. If it is still needed, read the beliefs afresh and `propose` again with a new id."

CLAIM_REASON_HINTS: dict[RejectionReason, str] = {
    "unknown_predicate": "The policy has no such predicate. Use one that `briefing` lists, or a note.",
    "not_permitted": "Your role may not write this. Leave it to an agent that may, or put it in a note.",
    "invalid_value": "The value does not fit. See its type and choices in `briefing`, and report again.",
    "unknown_basis": "`derived_from` must hold ids of stored facts. Get them from `beliefs`.",
    "fenced": (
        f"You do not lead this subject at that epoch. {_QUARANTINE_HINT} To write it yourself, you need its lease."
    ),
    "low_trust": f"Its source is not trusted enough. {_QUARANTINE_HINT} Do not send it again under another source.",
    "paused": f"A person has paused you. {_QUARANTINE_HINT} Stop your work.",
    "hedged": _QUARANTINE_HINT,
    "unverified_basis": f"It cites a fact that is not confirmed. {_QUARANTINE_HINT}",
    "review": "The approved value stands. If yours differs, it waits for a person: do not act on it yet.",
}
APPROVAL_STATUS_HINTS: dict[ApprovalStatus, str] = {
    "pending": "Nobody has decided yet. Do not act. Call `wait` again, do other work meanwhile, or `withdraw` it.",
    "approved": "If it is an action, `execute` it with this very `action`, which the reviewer may have edited.",
    "rejected": "Do not act, and do not ask again unless something has changed. See `reason`.",
    "void": _DO_NOT_ACT_HINT,
    "expired": _DO_NOT_ACT_HINT,
    "executed": "It has been used, and cannot be again. If you executed it, say how it went with `outcome`.",
}
_ERROR_CODE_HINTS = {
    "invalid": "Correct the arguments and call again.",
    "not_found": "Check the name or id with `subjects`, `search` or `dossier`.",
    "forbidden": "Do not try again. If it must be done, tell a person.",
    "revoked": "Stop your work and tell a person.",
    "paused": "Stop your work until a person resumes you.",
    "assignment_required": "Wait for a person to assign you. `briefing` shows your leases.",
    "held": "Leave it to them and choose another: `subjects` with `free` lists open tasks.",
    "finished": "Do not repeat the work. Choose another: `subjects` with `free` lists open tasks.",
    "fenced": "Stop acting on this subject, unless you get its lease. Still `report` whatever you have found.",
    "basis": "Read `beliefs` again, and `propose` on facts that are believed and not stale.",
    "id_reused": "Call again with a new id.",
    "not_approved": APPROVAL_STATUS_HINTS["pending"],
    "rejected": APPROVAL_STATUS_HINTS["rejected"],
    "void": _DO_NOT_ACT_HINT,
    "expired": _DO_NOT_ACT_HINT,
    "used": APPROVAL_STATUS_HINTS["executed"],
    "action_mismatch": "Call `wait` for the approved action, and pass exactly that.",
    "claim_refused": _DO_NOT_ACT_HINT,
    "mismatch": "Read the packet again with `handover`, and repeat it exactly.",
    "changed": "The holder must `hand_over` afresh.",
    "queue_full": "Call again in a second, with the same arguments.",
    "unavailable": "Call again in a few seconds, with the same arguments.",
}


def format_tool_error(error: DomainError) -> str:
    """Format `error` as lines: its code and detail, any extra fields as JSON, and a recovery hint."""
    extra_fields = {name: value for name, value in error.extra.items() if name != "errors"}
    hint = _ERROR_CODE_HINTS.get(error.code, "Read the subject's `dossier` before you try again.")
    return "\n".join(
        [f"{error.code}: {error.detail}", *([to_json(extra_fields).decode()] if extra_fields else []), hint]
    )
