"""The routes that can wait: a tool call for its decision, and a worker for a task. Waiting occupies no thread."""

import asyncio
import time

from memory.api import long_polling
from memory.api.thread_pool import run_for_tenant
from memory.services import task_queue, tool_calls
from memory.services.caller import Caller
from memory.services.routes import route
from memory.services.tool_calls import ToolCallAnswer, ToolCallIn


@route("POST /tool-calls", tag="actions")
async def request_tool_call(caller: Caller, payload: ToolCallIn) -> ToolCallAnswer:
    """Ask to run a tool. Run it only on `allow`, with the returned `args`, and then report the approval's outcome."""
    answer = await _submit_tool_call(caller, payload)
    if answer.decision != "pending" or not payload.wait:
        return answer
    # A caller that has gone would never receive the one `allow` that is not a duplicate.
    if await long_polling.wait_while_connected(caller, answer.approval, payload.wait):
        return await _submit_tool_call(caller, payload)
    return answer


@route("POST /tasks/claim", tag="work")
async def claim_task(caller: Caller, payload: task_queue.TaskClaimIn) -> task_queue.ClaimAnswer:
    """Lease the open task with the highest priority among those that match `where`."""
    deadline = time.monotonic() + payload.wait
    while True:
        started_at = time.monotonic()
        answer = await run_for_tenant(caller, task_queue.claim_task, caller, payload)
        if answer.subject or (now := time.monotonic()) >= deadline:
            return answer
        # Search for at most a tenth of the time, so that idle workers cannot slow a busy tenant.
        await asyncio.sleep(min(9 * (now - started_at), deadline - now))
        if not await long_polling.wait_while_connected(caller, answer.seq, max(deadline - time.monotonic(), 0)):
            return answer


async def _submit_tool_call(caller: Caller, payload: ToolCallIn) -> ToolCallAnswer:
    result = await asyncio.wrap_future(tool_calls.submit_tool_call(caller, payload))
    if tool_calls.needs_stored_text(result.value):
        return await run_for_tenant(caller, tool_calls.build_answer, caller, result)
    return tool_calls.build_answer(caller, result)
