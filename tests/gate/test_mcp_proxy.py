"""`cordon-gate` at the level of JSON-RPC lines."""

import json
import signal
import sys

import pytest

from tests.gate.helpers import approve_call, list_approvals, list_statuses, run_python, wait_for_pending
from tests.support.instance import wait_until

PING = {"jsonrpc": "2.0", "id": "ping", "method": "ping"}


@pytest.fixture
def process(token):
    with run_python("-m", "cordon_client.mcp_proxy", "--", sys.executable, "-m", "tests.gate.echo_server") as process:
        yield process


def build_call(amount, request_id=1, **params):
    params = {"name": "refund", "arguments": {"amount": amount}} | params
    return {"jsonrpc": "2.0", "id": request_id, "method": "tools/call", "params": params}


def send_message(process, message):
    print(message if isinstance(message, str) else json.dumps(message), file=process.stdin, flush=True)


def read_message(process):
    return json.loads(process.stdout.readline())


def send_request(process, message):
    send_message(process, message)
    return read_message(process)


def test_a_large_message_passes_in_both_directions(process):
    message = PING | {"params": {"text": "é\u2028" * 1_000_000}}
    assert json.loads(send_request(process, message)["result"]["line"]) == message


def test_the_server_does_not_receive_the_token(process):
    variables = send_request(process, PING)["result"]["variables"]
    assert "REFUND_LOG" in variables
    assert "CORDON_TOKEN" not in variables


def test_a_reused_request_id_is_a_new_call(tenant, process):
    for call_count in (1, 2):
        assert json.loads(send_request(process, build_call(20))["result"]["line"]) == build_call(20)
        assert len(list_approvals(tenant)) == call_count


def test_each_call_in_a_batch_is_gated(process):
    send_message(process, [build_call(10_000), PING])
    results = {message["id"]: message["result"] for message in (read_message(process), read_message(process))}
    assert results[1]["isError"] is True
    assert json.loads(results["ping"]["line"]) == PING


def test_a_duplicate_key_is_not_forwarded(process):
    line = json.dumps(build_call(10_000))[:-1] + ', "method": "ping"}'
    assert "tools/call" not in send_request(process, line)["result"]["line"]
    line = json.dumps(build_call(20)).replace('"amount"', '"amount": 10000, "amount"')
    assert "10000" not in send_request(process, line)["result"]["line"]


def test_an_ambiguous_or_malformed_message_is_rejected(tenant, process):
    for message in [
        build_call(10_000) | {"method": "ping", "Method": "tools/call"},
        build_call(10_000) | {"method": "Tools/Call"},
        build_call(10_000) | {"method": ["tools/call"]},
        build_call(20) | {"paramſ": build_call(10_000)["params"]},
        build_call(20, Name="delete"),
        build_call(20, ARGUMENTS={"amount": 10_000}),
        build_call(20, arguments={"amount": 20, "Amount": 10_000}),
        build_call(20, arguments=[10_000]),
        build_call(20, request_id=None),
        build_call(float("nan")),
        [[build_call(10_000)]],
        json.dumps(PING) + json.dumps(build_call(10_000)),
    ]:
        assert send_request(process, message)["error"]["message"].startswith("cordon-gate: "), message
    assert send_request(process, PING)["id"] == "ping"
    assert list_approvals(tenant) == []


def test_a_call_that_is_too_large_for_cordon_is_denied(process):
    result = send_request(process, build_call(20, arguments={"amount": 20, "text": "x" * 100_000}))["result"]
    assert "Cordon refused the request" in result["content"][0]["text"]


def test_a_cancellation_withdraws_the_call(tenant, process):
    send_message(process, build_call(100))
    wait_for_pending(tenant)
    assert "in progress" in send_request(process, build_call(20))["error"]["message"]
    send_request(process, {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}})
    wait_until(lambda: list_statuses(tenant) == ["void"])
    assert send_request(process, PING)["id"] == "ping"


@pytest.mark.parametrize(
    ("stop_proxy", "exit_status"),
    [
        (lambda process: process.stdin.close(), 3),
        (lambda process: send_message(process, {"jsonrpc": "2.0", "method": "exit"}), 3),
        (lambda process: process.terminate(), 128 + signal.SIGTERM),
    ],
    ids=["end-of-input", "server-exit", "sigterm"],
)
def test_stopping_withdraws_waiting_calls_and_returns_the_exit_status(tenant, process, stop_proxy, exit_status):
    send_message(process, build_call(100))
    wait_for_pending(tenant)
    stop_proxy(process)
    assert process.wait(30) == exit_status
    assert process.stdout.read() == ""
    assert list_statuses(tenant) == ["void"]


def test_progress_increases_during_and_after_the_wait(tenant, process):
    notifications = [send_request(process, build_call(100, _meta={"progressToken": "t"}))["params"]]
    approve_call(tenant)
    while "result" not in (message := read_message(process)):
        notifications.append(message["params"])
    progress_values = [notification["progress"] for notification in notifications]
    assert progress_values == sorted(set(progress_values))
    assert {notification["progressToken"] for notification in notifications} == {"t"}
    assert notifications[-1]["total"] == progress_values[-1] + 1
