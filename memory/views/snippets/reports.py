"""Snippets that send reports and monitoring alerts."""

from secrets import token_hex
from typing import Any

from memory.domain.policy import Policy
from memory.services.caller_profile import Me
from memory.views.snippets.snippet import Snippet, format_curl_command, format_install_command

SAMPLE_SUBJECT = "hello"

_SAMPLE_VALUES = {"text": "connected", "json": "connected", "integer": 1, "number": 1, "boolean": True}


def build_report_snippets(agent: Me, url: str, token: str) -> list[Snippet]:
    claims = _build_sample_claim(agent)
    note = f"{agent.name} is connected."
    claim_payloads = [{"predicate": predicate, "value": value} for predicate, value in claims.items()]
    report = {"id": token_hex(4), "subject": SAMPLE_SUBJECT, "claims": claim_payloads, "note": note}
    instructions = f"Sends one report, about “{SAMPLE_SUBJECT}”."
    return [
        Snippet("Report with curl", instructions, format_curl_command(f"{url}/api/v1/reports", token, report)),
        Snippet(
            "Report with Python",
            instructions,
            f"from cordon_client import Cordon\n\n"
            f"with Cordon({url!r}, {token!r}) as cordon:\n"
            f"    print(cordon.report({SAMPLE_SUBJECT!r}, {claims!r}, note={note!r}).wait())",
            format_install_command(),
        ),
    ]


def build_webhook_snippets(agent: Me, policy: Policy, url: str, token: str) -> list[Snippet]:
    """Return no snippets if the agent's role may not write the predicate that alerts map to."""
    alert_rule = policy.get_predicate_policy(policy.find_inbound_rule({}).predicate)
    if alert_rule is None or (alert_rule.writers is not None and agent.role not in alert_rule.writers):
        return []
    return [
        Snippet(
            "Alertmanager",
            "Add this receiver, and route alerts to it.",
            "receivers:\n  - name: cordon\n    webhook_configs:\n"
            f"      - url: {url}/api/v1/inbound/alertmanager\n"
            f"        http_config:\n          authorization:\n            credentials: {token}",
        ),
        Snippet(
            "Grafana",
            "Add a contact point with the Webhook integration.",
            f"URL: {url}/api/v1/inbound/grafana\nAuthorization header, credentials: {token}",
        ),
    ]


def _build_sample_claim(agent: Me) -> dict[str, Any]:
    """Return a sample claim that is admitted without raising an alert, or {} if the agent's role can write none."""
    for rule in agent.predicates:
        if rule.writable and rule.type in _SAMPLE_VALUES and not (rule.guarded or rule.critical):
            return {rule.name.replace("*", "state"): rule.choices[-1] if rule.choices else _SAMPLE_VALUES[rule.type]}
    return {}
