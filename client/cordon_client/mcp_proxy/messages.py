"""Parsing and building JSON-RPC messages.

The MCP server's parser may differ from this one: it may keep the first of two duplicate keys, or match keys without
regard to case, as Go's does. So the proxy forwards only re-serialised messages, and rejects ambiguous ones.
"""

import json
import math
import re
from typing import Any

Message = dict[str, Any]
RequestId = str | int

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
TOOL_CALL_METHOD = "tools/call"

_ENVELOPE_KEYS = {"jsonrpc", "id", "method", "params", "result", "error"}
_PROTOCOL_VERSION_KEY = "io.modelcontextprotocol/protocolVersion"


def parse_line(line: bytes) -> list[Any]:
    """Return the message in `line`, or the messages of a batch. Raise ValueError or RecursionError if it is invalid."""
    parsed = json.loads(line, parse_float=_parse_finite_float, parse_constant=_parse_finite_float)
    return parsed if isinstance(parsed, list) and parsed else [parsed]


def encode_message(message: Message) -> bytes:
    return json.dumps(message, separators=(",", ":")).encode() + b"\n"


def validate_host_message(message: Any) -> None:
    """Raise ValueError if `message` is malformed, or if a server could read another tool call in it than the gate."""
    if not isinstance(message, dict):
        raise ValueError("A message must be a JSON object.")
    if unknown_keys := sorted(message.keys() - _ENVELOPE_KEYS):
        raise ValueError(f"The keys {unknown_keys} are not part of JSON-RPC.")
    method = message.get("method", "")
    if method == TOOL_CALL_METHOD:
        _validate_tool_call(message)
    elif not isinstance(method, str) or _fold_name(method.partition("\0")[0]) == _fold_name(TOOL_CALL_METHOD):
        raise ValueError(f"The method {method!r} is invalid.")


def get_request_id(container: Any, key: str = "id") -> RequestId | None:
    """Return `container[key]` if it is a valid request id or progress token."""
    value = container.get(key) if isinstance(container, dict) else None
    return value if type(value) in (str, int) else None


def get_failure(response: Message) -> str | None:
    """Return the error message of the `response` to a tool call, or None if the call succeeded."""
    result, error = response.get("result"), response.get("error")
    if not isinstance(result, dict):
        return str(error.get("message") if isinstance(error, dict) else error)
    if not result.get("isError"):
        return None
    blocks = content if isinstance(content := result.get("content"), list) else []
    return "\n".join(str(block["text"]) for block in blocks if isinstance(block, dict) and "text" in block)


def build_error(request_id: RequestId | None, code: int, text: str) -> Message:
    return {"jsonrpc": "2.0", "id": request_id, "error": {"code": code, "message": f"cordon-gate: {text}"}}


def build_denial(request: Message, text: str) -> Message:
    result: Message = {"content": [{"type": "text", "text": text}], "isError": True}
    # From revision 2026-07-28, each request names its revision, and each result its type.
    if _PROTOCOL_VERSION_KEY in (request["params"].get("_meta") or {}):
        result["resultType"] = "complete"
    return {"jsonrpc": "2.0", "id": request["id"], "result": result}


def build_progress(token: RequestId, progress: int) -> Message:
    params = {"progressToken": token, "progress": progress, "message": "Waiting for approval in Cordon."}
    return {"jsonrpc": "2.0", "method": "notifications/progress", "params": params}


def _validate_tool_call(message: Message) -> None:
    params = message.get("params")
    if get_request_id(message) is None:
        raise ValueError("A tool call needs a string or integer `id`.")
    if not isinstance(params, dict) or not isinstance(params.get("name"), str):
        raise ValueError("`params.name` must be a string.")
    for key, value in params.items():
        if key in ("arguments", "_meta") and not isinstance(value, dict | None):
            raise ValueError(f"`params.{key}` must be an object.")
        if key not in ("name", "arguments") and _fold_name(key.partition("\0")[0]) in ("name", "arguments"):
            raise ValueError(f"The key {key!r} of `params` is ambiguous.")
    _require_distinct_keys(params.get("arguments"))


def _require_distinct_keys(value: Any) -> None:
    if isinstance(value, dict):
        if len({key.casefold() for key in value}) < len(value):
            raise ValueError(f"`params.arguments` has keys that differ only in case, among {sorted(value)}.")
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        _require_distinct_keys(item)


def _fold_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _parse_finite_float(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"The number {text} is not finite.")
    return number
