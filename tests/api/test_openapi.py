"""Schemathesis against the OpenAPI document. For a long run, set FUZZ_EXAMPLES and FUZZ_SEED."""

import os
import re

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, assume, given, seed, settings
from hypothesis import strategies as st

from tests.support.harness import TenantHarness

MAX_EXAMPLES, SEED = int(os.environ.get("FUZZ_EXAMPLES", "12")), int(os.environ.get("FUZZ_SEED", "1"))
CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_schema_conformance",
    "negative_data_rejection",
]


@pytest.fixture(scope="module")
def tenant(server_url):
    """A tenant with a record of every kind, so that read operations return data to validate."""
    tenant = TenantHarness(server_url, "rescue")
    tenant.team, _ = tenant.add_agent("t"), tenant.add_agent("u")
    epoch = tenant.team.acquire_lease("C-5")
    fact = tenant.team.send_claim(
        "C-5", "live_victims", 2, epoch=epoch, note="Tapping.", observed_at=tenant.format_time(-5)
    )
    quarantined_fact = tenant.team.send_claim("C-5", "live_victims", 3, hedged=True)
    action_approval_id = tenant.team.post_json("/proposals", id="p", subject="C-5", action={}, based_on=[fact["id"]])[
        "approval"
    ]
    offer = tenant.team.post_json("/handovers", subject="C-5", epoch=epoch, to="u")
    tenant.known_ids = {
        "facts": [fact["id"], quarantined_fact["id"]],
        "approvals": [action_approval_id, tenant.list_pending_approvals(kind="promote")[0]["id"]],
        "alerts": [alert["id"] for alert in tenant.admin_client.list_items("/alerts")],
        "handovers": [offer["id"]],
        "sources": ["u"],
    }
    yield tenant
    tenant.verify_log()
    tenant.close()


def test_every_operation_conforms_to_the_schema_without_server_errors(tenant, subtests):
    schema = schemathesis.openapi.from_url(f"{tenant.url}/api/v1/openapi.json")
    schema.config.checks.negative_data_rejection.expected_statuses += ["413"]
    # POST /targets is excluded because it would resolve the generated host names through DNS.
    operations = [result.ok() for result in schema.exclude(method="POST", path="/api/v1/targets").get_all_operations()]
    assert len(operations) > 50
    for operation in sorted(operations, key=lambda operation: operation.method.upper() != "GET"):
        with subtests.test(operation.label):
            fuzz_operation(tenant, operation)


def is_preserved_in_query(value):
    """An object or a short list is sent as a valid string, and a lone surrogate as a question mark."""
    if isinstance(value, list):
        return len(value) > 1
    return not (isinstance(value, dict) or re.search(r"[\ud800-\udfff]", str(value)))


def fuzz_operation(tenant, operation):
    # Claude Code's hook refuses with the status 200.
    is_hook = operation.path.endswith("/hooks/claude-code")
    checks = schemathesis.checks.CHECKS.get_by_names(CHECKS[:-1] if is_hook else CHECKS)
    cases = st.one_of(operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode)
    known_ids = st.sampled_from([*tenant.known_ids.get(operation.path.split("/")[3], []), None])

    @seed(SEED)
    @settings(
        max_examples=MAX_EXAMPLES,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=HealthCheck,
    )
    @given(cases, st.sampled_from([tenant.admin_client, tenant.team]), known_ids)
    def call_operation(case, client, real_id):
        if real_id and case.path_parameters and case.meta.generation.mode.is_positive:
            case.path_parameters = dict.fromkeys(case.path_parameters, real_id)
        if case.query and "wait" in case.query and case.meta.generation.mode.is_positive:
            case.query["wait"] = 0
        if isinstance(case.body, dict) and "wait" in case.body and case.meta.generation.mode.is_positive:
            case.body["wait"] = 0
        assume(all(map(is_preserved_in_query, (case.query or {}).values())))
        case.call_and_validate(headers={"Authorization": f"Bearer {client.token}"}, checks=checks, timeout=70)

    call_operation()
