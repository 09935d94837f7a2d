"""Helpers that review gated calls, intercept their responses, and start client processes."""

import subprocess
import sys
from contextlib import contextmanager

from tests.support.api_client import assert_ok
from tests.support.instance import wait_until


def wait_for_pending(tenant, count=1):
    return wait_until(lambda: len(approvals := tenant.list_pending_approvals()) == count and approvals)


def approve_call(tenant, edited_args=None):
    [approval] = wait_for_pending(tenant)
    edit = {} if edited_args is None else {"action": approval["action"] | {"args": edited_args}}
    assert_ok(tenant.admin_client.decide_approval(approval, **edit))
    return approval


def list_approvals(tenant):
    return tenant.admin_client.list_items("/approvals")


def list_statuses(tenant):
    return [approval["status"] for approval in list_approvals(tenant)]


def wait_for_outcome(tenant):
    """Return the only approval, once it has an outcome."""
    wait_until(lambda: any(approval["outcome"] in ("succeeded", "failed") for approval in list_approvals(tenant)), 20)
    [approval] = list_approvals(tenant)
    return approval


@contextmanager
def run_python(*arguments, **options):
    """Yield a Python process with piped standard input and output, and kill it on exit."""
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def intercept_responses(proxy, callback):
    """Call `callback(response)` in the proxy for each response to POST /tool-calls, before it is forwarded."""

    def handle_response(response):
        if response.url.path.endswith("/tool-calls"):
            response.read()
            callback(response)

    proxy.upstream.event_hooks["response"] = [handle_response]
