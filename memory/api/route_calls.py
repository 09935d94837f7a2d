"""Calls a route's use case where its kind belongs, and serialises the result there too."""

from collections.abc import Callable
from contextlib import AsyncExitStack
from functools import cache
from inspect import signature
from typing import Any

from pydantic import TypeAdapter

from memory.api.concurrency import Slot
from memory.api.reads import run_read
from memory.api.thread_pool import build_tenant_slot, run_in_thread
from memory.services.caller import Caller
from memory.services.evidence_sections import signing as evidence_signing
from memory.services.evidence_sections.schemas import EvidenceDocument
from memory.services.routes import Route

LARGE_BATCH_BYTES = 256 * 1024
MAX_QUEUED_LARGE_BATCHES = 16


async def call_route(route: Route, caller: Caller, args: list[Any], body_bytes: int) -> bytes:
    """Return the JSON result of the route's use case."""
    if route.is_async:
        return _encode_result(route.use_case, await route.use_case(caller, *args))
    if route.kind == "read":
        return await run_read(caller, _call_and_encode, route.use_case, caller, args)
    async with AsyncExitStack() as stack:
        if route.kind == "batch" and body_bytes > LARGE_BATCH_BYTES:
            # These take seconds, so one writer's must not fill all of the tenant's slots.
            await stack.enter_async_context(Slot((caller, "large batch"), 1, MAX_QUEUED_LARGE_BATCHES))
        await stack.enter_async_context(build_tenant_slot(caller, route.kind))
        return await run_in_thread(_call_and_encode, route.use_case, caller, args)


def _call_and_encode(use_case: Callable[..., Any], caller: Caller, args: list[Any]) -> bytes:
    return _encode_result(use_case, use_case(caller, *args))


def _encode_result(use_case: Callable[..., Any], result: object) -> bytes:
    """Serialise only the fields of the use case's return annotation, even if `result` is of a subclass."""
    if isinstance(result, EvidenceDocument):
        return evidence_signing.encode_document(result.model_dump())
    return _get_result_adapter(use_case).dump_json(result, by_alias=False)


@cache
def _get_result_adapter(use_case: Callable[..., Any]) -> TypeAdapter[Any]:
    return TypeAdapter(signature(use_case).return_annotation)
