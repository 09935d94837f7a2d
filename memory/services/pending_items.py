"""Find pending approvals and LLM jobs."""

from collections.abc import Collection

from memory.domain.approvals.records import Approval
from memory.domain.llm_jobs.records import ChatTurn, LlmJob, Observation
from memory.services.caller import Caller


def filter_pending_ids(caller: Caller, ids: Collection[str]) -> tuple[set[str], int]:
    """Return the `ids` of approvals, observations and turns that are still pending, and the log's seq."""
    reader = caller.create_reader()
    reader.prefetch_records((kind, item_id) for kind in (Approval, Observation, ChatTurn) for item_id in ids)
    jobs: list[LlmJob] = [*reader.get_records(Observation, ids), *reader.get_records(ChatTurn, ids)]
    approvals = {
        approval.id
        for approval in reader.get_records(Approval, ids)
        if reader.get_approval_status(approval) == "pending"
    }
    return approvals | {job.id for job in jobs if not job.author}, reader.seq


def list_pending_llm_jobs(caller: Caller) -> list[LlmJob]:
    return caller.create_reader().list_pending_llm_jobs()
