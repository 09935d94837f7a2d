"""Relays messages between an MCP host and a server process, and gates each `tools/call` in its own task."""

import asyncio
import signal
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from cordon_client.errors import Denied
from cordon_client.gate import Gate
from cordon_client.mcp_proxy import messages
from cordon_client.mcp_proxy.host_stream import HostStream
from cordon_client.mcp_proxy.messages import Message, RequestId

PROGRESS_INTERVAL_SECONDS = 2


@dataclass
class _OpenCall:
    """`response` is set when the call is forwarded. `progress_count` counts the proxy's own notifications."""

    request: Message
    progress_token: RequestId | None
    progress_count: int = 0
    response: asyncio.Future[Message] | None = None
    task: asyncio.Task[None] = field(init=False)


class Proxy:
    def __init__(self, gate: Gate, server: asyncio.subprocess.Process) -> None:
        assert server.stdin
        assert server.stdout
        self._gate, self._server, self._host = gate, server, HostStream()
        self._server_input, self._server_output = server.stdin, server.stdout
        self._calls: dict[RequestId, _OpenCall] = {}

    async def run(self) -> int:
        """Relay messages until the server exits, and return its `returncode`."""
        host_task = asyncio.create_task(self._relay_host_messages())
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            # Windows has no signal handlers in asyncio.
            with suppress(NotImplementedError):
                asyncio.get_running_loop().add_signal_handler(signal_number, self._stop, host_task, signal_number)
        try:
            while line := await self._server_output.readline():
                await self._host.write_line(self._handle_server_line(line))
        finally:
            host_task.cancel()
            for call in self._calls.values():
                if not (call.response and call.response.done()):
                    self._cancel_call(call)
            await asyncio.wait([host_task, *(call.task for call in self._calls.values())])
        return await self._server.wait()

    def _stop(self, host_task: asyncio.Task[None], signal_number: int) -> None:
        host_task.cancel()
        with suppress(ProcessLookupError):
            self._server.send_signal(signal_number)

    async def _relay_host_messages(self) -> None:
        try:
            async for line in self._host.read_lines():
                try:
                    batch = messages.parse_line(line)
                except (ValueError, RecursionError) as error:
                    await self._send_to_host(messages.build_error(None, messages.PARSE_ERROR, str(error)))
                    continue
                for message in batch:
                    await self._handle_host_message(message)
        finally:
            for call in self._calls.values():
                if call.response is None:
                    self._cancel_call(call)
            self._server_input.close()

    async def _handle_host_message(self, message: Any) -> None:
        request_id = messages.get_request_id(message)
        try:
            messages.validate_host_message(message)
            if "method" in message and request_id in self._calls:
                raise ValueError(f"The id {request_id!r} belongs to a tool call that is in progress.")
            line = messages.encode_message(message)
        except (ValueError, RecursionError) as error:
            await self._send_to_host(messages.build_error(request_id, messages.INVALID_REQUEST, str(error)))
            return
        if message.get("method") == messages.TOOL_CALL_METHOD:
            self._start_call(message)
            return
        if message.get("method") == "notifications/cancelled":
            cancelled_id = messages.get_request_id(message.get("params"), "requestId")
            if cancelled_id in self._calls:
                self._cancel_call(self._calls[cancelled_id])
        await self._send_to_server(line)

    def _handle_server_line(self, line: bytes) -> bytes:
        """Deliver a response to its call's task, and return the line for the host."""
        batch = []
        if self._calls:
            with suppress(ValueError, RecursionError):
                batch = [message for message in messages.parse_line(line) if isinstance(message, dict)]
        for message in batch:
            if "method" not in message and (request_id := messages.get_request_id(message)) in self._calls:
                response = self._calls[request_id].response
                if response and not response.done():
                    response.set_result(message)
            elif message.get("method") == "notifications/progress" and len(batch) == 1:
                return messages.encode_message(message) if self._offset_progress(message.get("params")) else line
        return line

    def _offset_progress(self, params: Any) -> bool:
        """Make the server's progress exceed the proxy's, because MCP requires it to increase. Return whether it did."""
        token = messages.get_request_id(params, "progressToken")
        for call in self._calls.values():
            if call.progress_count and call.progress_token == token:
                for key in ("progress", "total"):
                    if isinstance(params.get(key), int | float):
                        params[key] += call.progress_count
                return True
        return False

    def _start_call(self, request: Message) -> None:
        token = messages.get_request_id(request["params"].get("_meta"), "progressToken")
        call = self._calls[request["id"]] = _OpenCall(request, token)
        call.task = asyncio.create_task(self._gate_call(call))
        call.task.add_done_callback(lambda _: self._calls.pop(request["id"]))

    def _cancel_call(self, call: _OpenCall) -> None:
        # A second cancellation would stop the task from awaiting its withdrawal.
        if not call.task.cancelling():
            call.task.cancel()

    async def _gate_call(self, call: _OpenCall) -> None:
        params = call.request["params"]
        progress_task = asyncio.create_task(self._send_progress(call))
        try:
            async with self._gate.authorize(params["name"], params.get("arguments") or {}) as permit:
                progress_task.cancel()
                if permit.edited_names:
                    params["arguments"] = permit.args
                call.response = asyncio.get_running_loop().create_future()
                await self._send_to_server(messages.encode_message(call.request))
                permit.failure = messages.get_failure(await call.response)
        except Denied as denial:
            progress_task.cancel()
            await self._send_to_host(messages.build_denial(call.request, str(denial)))
        finally:
            progress_task.cancel()

    async def _send_progress(self, call: _OpenCall) -> None:
        while call.progress_token is not None:
            await asyncio.sleep(PROGRESS_INTERVAL_SECONDS)
            call.progress_count += 1
            await self._send_to_host(messages.build_progress(call.progress_token, call.progress_count - 1))

    async def _send_to_host(self, message: Message) -> None:
        await self._host.write_line(messages.encode_message(message))

    async def _send_to_server(self, line: bytes) -> None:
        # If the server has exited, the end of its output stops the proxy.
        with suppress(ConnectionError):
            self._server_input.write(line)
            await self._server_input.drain()
