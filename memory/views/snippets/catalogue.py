"""The snippets that apply to one agent, grouped under the Connect page's headings."""

from django.conf import settings

from memory.domain.policy import Policy
from memory.services.caller_profile import Me
from memory.views.snippets.gate import build_gate_snippets
from memory.views.snippets.mcp_hosts import build_mcp_snippets
from memory.views.snippets.reports import build_report_snippets, build_webhook_snippets
from memory.views.snippets.snippet import Snippet, format_install_command, format_python_script

_WORKER_EXAMPLE = """\
with cordon.claim_task(wait=60) as task:
    if task:
        print('Working on', task.subject)"""


def build_snippet_groups(agent: Me, policy: Policy, token: str) -> dict[str, list[Snippet]]:
    url = settings.PUBLIC_URL
    worker_snippet = Snippet(
        "Python worker",
        "Leases the best open task. Leaving the block finishes the task, and an exception returns it to the queue.",
        format_python_script(url, token, _WORKER_EXAMPLE),
        format_install_command(),
    )
    groups = {
        "Gate its tool calls": build_gate_snippets(url, token),
        "Take tasks from the queue": [worker_snippet] if policy.leases.self_assign else [],
        "Share what it knows": [*build_mcp_snippets(url, token), *build_report_snippets(agent, url, token)],
        "Send monitoring alerts": build_webhook_snippets(agent, policy, url, token),
    }
    return {heading: snippets for heading, snippets in groups.items() if snippets}
