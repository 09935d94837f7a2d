"""MCP tools for the work queue."""

from pydantic import Field

from memory.api.mcp import results
from memory.api.mcp.tool import Tool
from memory.services import task_queue
from memory.services.caller import AGENTS
from memory.services.schemas import Written


class ClaimedTask(Written):
    subject: str | None = Field(description="Null if there is no task.")
    epoch: int | None
    beliefs: results.First[results.Belief] = Field(description="The first few. `beliefs` returns all.")


TOOLS = (
    Tool(
        "claim_task",
        "Lease the open task with the highest priority. Each call takes another. Keep the `epoch`, and `check_in` "
        "while you work. Then `finish_task`, or `release_lease` with a note if you failed.",
        task_queue.TaskFilter,
        ClaimedTask,
        task_queue.claim_task,
        AGENTS,
    ),
    Tool(
        "finish_task",
        "Mark a task that you claimed as done, and end its lease. `report` its results first.",
        task_queue.FinishIn,
        Written,
        task_queue.finish_task,
        AGENTS,
    ),
)
