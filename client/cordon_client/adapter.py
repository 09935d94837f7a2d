"""The configuration that the framework adapters share."""

import os
from functools import cache
from threading import Lock

from cordon_client.blocking import Cordon
from cordon_client.client import AsyncCordon
from cordon_client.gate import Gate, SubjectFunction
from cordon_client.tool_call import ToolCallChannel

_default_client_lock = Lock()


def create_gate(cordon: Cordon | AsyncCordon | None, subject: SubjectFunction | None, timeout: float) -> Gate:
    """Return a gate on `cordon` or, if it is None, on a shared client for CORDON_URL and CORDON_TOKEN."""
    if cordon is not None:
        return Gate(cordon._get_channel, subject, timeout)
    url, token = os.environ.get("CORDON_URL"), os.environ.get("CORDON_TOKEN", "").strip()
    if not token:
        raise ValueError("Set CORDON_TOKEN, or pass a client as `cordon`")

    def get_default_channel(is_blocking: bool) -> ToolCallChannel:
        with _default_client_lock:
            return _get_default_client(url, token, os.getpid())._get_channel(is_blocking)

    return Gate(get_default_channel, subject, timeout)


@cache
def _get_default_client(url: str | None, token: str, process_id: int) -> Cordon:
    """Return one client per `process_id`, because a client's thread does not survive a fork."""
    return Cordon(url, token)
