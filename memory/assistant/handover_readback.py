"""Handover read-back by a team's field device."""

import json
from typing import cast

from pydantic import BaseModel, JsonValue

from memory.assistant import llm
from memory.assistant.tool_client import ToolClient
from memory.domain.errors import ConflictError, InvalidInputError
from memory.domain.llm_jobs.records import Authorship
from memory.services.caller import Caller

INSTRUCTIONS = "You are taking over a piece of work. Read the packet back: repeat every field of it exactly."


class ReadBack(BaseModel):
    beliefs: dict[str, JsonValue]
    hazards: dict[str, JsonValue]
    open_items: list[str]
    digest: str


def read_back_handover(agent: Caller, handover_id: str, run_model: llm.ModelRunner) -> tuple[list[str], Authorship]:
    """Repeat the handover packet and return the mismatched field names and the author.

    If no field is mismatched, `agent` has become the lead.
    """
    tool_client = ToolClient(agent)
    packet = tool_client.call_tool("handover", handover=handover_id)["packet"]
    try:
        output, model_name = run_model(INSTRUCTIONS, json.dumps(packet, ensure_ascii=False), ReadBack)
        packet, author = output.model_dump(), Authorship(model_name)
    except llm.NoAnswerError as model_error:
        author = Authorship(fallback_reason=model_error.reason)
    try:
        tool_client.call_tool("take_over", handover=handover_id, packet=packet)
    except InvalidInputError:
        return ["packet"], author
    except ConflictError as error:
        if error.code != "mismatch":
            raise
        return cast("list[str]", error.extra["fields"]), author
    return [], author
