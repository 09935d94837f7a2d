"""Offline verification of evidence documents."""

import json
import os
import re
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import jwt
import pytest
from django.utils import timezone

from cordon_client import BadEvidence, BadGrant, Cordon, verify_evidence, verify_grant
from cordon_client.evidence.verification import verify_event_hashes
from memory.accounts import signing_keys
from memory.accounts.models import SigningKey
from memory.archive import log_transfer
from tests.evidence.helpers import cast_vote, fetch_content, fetch_keys
from tests.support.tool_calls import call_tool, repeat_call

ROOT_DIRECTORY = Path(__file__).parents[2]
ARGUMENTS = {
    "amount": 950,
    "values": [1, 1.0, True, None, "1", -0.0, 1e-7, 1e22, 2**64 + 1, [], {}],
    "text": 'é € \U0001f600 \u2028 \x7f \x1f " \\ /',
    "keys": {"\U0001f600": 1, "\uffff": 2, "10": 3, "9": 4},
}


@pytest.fixture
def content(tenant):
    """Return the document of an executed tool call, and set `tenant.approval_id` and `tenant.grant`."""
    fact = tenant.agent.send_claim("order", "paid", 950)
    call = call_tool(tenant.agent, args=ARGUMENTS, based_on=[fact["id"]])
    for client in (tenant.reviewer, tenant.admin_client):
        cast_vote(client, call["approval"], reason="Checked.")
    tenant.approval_id, tenant.grant = call["approval"], repeat_call(tenant.agent, call)["grant"]
    return fetch_content(tenant, call["approval"])


def iterate_mutations(value):
    """Yield copies of `value` with one edit each, at every depth."""
    yield "" if value is None else None
    if isinstance(value, dict):
        yield value | {"added": None}
        for key, member in value.items():
            yield {other_key: other for other_key, other in value.items() if other_key != key}
            yield from (value | {key: mutation} for mutation in iterate_mutations(member))
    elif isinstance(value, list):
        yield [*value, None]
        for index, item in enumerate(value):
            before, after = value[:index], value[index + 1 :]
            yield [*before, *after]
            if after and json.dumps(item) != json.dumps(after[0]):
                yield [*before, after[0], item, *after[1:]]
            yield from ([*before, mutation, *after] for mutation in iterate_mutations(item))
    elif isinstance(value, str):
        yield from (f"{value} ", f"{value}=")
    elif value is not None:
        yield from (convert(value) for convert in (int, float, bool, str) if convert is not type(value))
        yield value * 2 + 1


def is_valid(content, keys):
    try:
        verify_evidence(content, keys)
    except BadEvidence:
        return False
    return True


def test_every_edit_fails_verification(tenant, content):
    keys, document = fetch_keys(tenant), json.loads(content)
    mutations = list(map(json.dumps, iterate_mutations(document)))
    assert is_valid(json.dumps(document), keys)
    assert len(mutations) > 1000
    assert [mutation for mutation in mutations if is_valid(mutation, keys)] == []


def test_edits_that_a_json_parser_hides_fail_verification(tenant, content):
    keys, signature = fetch_keys(tenant), json.loads(content)["signature"]
    keys["keys"].append(keys["keys"][0] | {"kid": "same-key"})
    lines = content.splitlines()
    duplicated_keys = [
        "\n".join([*lines[:index], f"{match[0]} null,", *lines[index:]])
        for index, line in enumerate(lines)
        if (match := re.match(r' *"\w+":', line))
    ]
    replacements = [
        (" 1.0,", " 1.00,"),
        (" 1.0,", " 1.00000000000000000001,"),
        (" 1.0,", " NaN,"),
        ("-0.0", "0.0"),
        ("é", "e\u0301"),
        ("é", r"\ud800"),
        ('"EdDSA"', '"none"'),
        (signature["kid"], "same-key"),
        (signature["value"], signature["value"][:-1] + chr(ord(signature["value"][-1]) + 1)),
    ]
    mutations = [*duplicated_keys, *(content.replace(*pair) for pair in replacements), content * 2, "[" * 100_000, ""]
    assert [mutation for mutation in mutations if is_valid(mutation, keys)] == []


def test_reformatting_does_not_fail_verification(tenant, content):
    keys, document = fetch_keys(tenant), json.loads(content)
    assert json.dumps(document["revisions"][0]["action"]["args"]) == json.dumps(ARGUMENTS)
    for variant in (
        document,
        json.dumps(document, indent="\t", sort_keys=True),
        content.replace("\n", "\r\n").encode(),
    ):
        assert verify_evidence(variant, keys) == document


def test_signatures_of_grants_and_documents_are_not_interchangeable(tenant, content):
    document, keys = json.loads(content), fetch_keys(tenant)
    signing_input, _, grant_signature = tenant.grant.rpartition(".")
    evidence_signature = document["signature"].pop("value")
    message = f"{document['format']}\n{json.dumps(document, ensure_ascii=False, sort_keys=True, separators=(',', ':'))}"
    jwt.PyJWK(keys["keys"][0]).key.verify(jwt.utils.base64url_decode(evidence_signature), message.encode())
    for token in (f"{signing_input}.{evidence_signature}", f"{message}.{evidence_signature}"):
        with pytest.raises(BadGrant, match=r"Signature verification failed|Invalid"):
            verify_grant(token, url=tenant.url, tenant=tenant.tenant.slug)
    document["signature"]["value"] = grant_signature
    assert not is_valid(document, keys)
    assert not is_valid(tenant.grant, keys)


def test_a_document_verifies_after_a_rotation_unless_its_key_has_leaked(tenant, content, settings):
    signing_keys.activate_current_key()
    original_secret, settings.SECRET_KEY = settings.SECRET_KEY, "a rotated secret"
    [old_id] = signing_keys.activate_current_key()
    old_key = SigningKey.objects.filter(id=old_id)
    try:
        assert is_valid(content, fetch_keys(tenant))
        old_key.update(published_until=timezone.now() - timedelta(seconds=1))
        assert old_id not in [key.key_id for key in jwt.PyJWKSet.from_dict(fetch_keys(tenant)).keys]
        assert is_valid(content, fetch_keys(tenant))
        old_key.update(has_leaked=True, published_until=timezone.now() + timedelta(hours=1))
        assert not is_valid(content, fetch_keys(tenant))
        assert is_valid(fetch_content(tenant, tenant.approval_id), fetch_keys(tenant))
    finally:
        old_key.update(has_leaked=False, published_until=None)
        SigningKey.objects.filter(id=fetch_keys(tenant)["keys"][0]["kid"]).delete()
        settings.SECRET_KEY = original_secret


@pytest.mark.usefixtures("content")
def test_the_command_checks_what_the_client_fetched_against_an_exported_log(tenant, tmp_path):
    def run_command():
        arguments = [sys.executable, "-m", "cordon_client.evidence", "evidence.json", "keys.json", "--log", "log.jsonl"]
        environment = os.environ | {"PYTHONPATH": str(ROOT_DIRECTORY / "client")}
        return subprocess.run(arguments, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False)

    with Cordon(tenant.url, tenant.agent.token, outbox=tmp_path / "outbox") as cordon:
        content = cordon.fetch_evidence(tenant.approval_id)
    (tmp_path / "evidence.json").write_bytes(content)
    (tmp_path / "keys.json").write_text(json.dumps(fetch_keys(tenant)))
    (tmp_path / "log.jsonl").write_bytes(b"".join(log_transfer.export_log(tenant.tenant)))
    result = run_command()
    assert (result.returncode, result.stderr) == (0, "")
    assert "events match the log" in result.stdout
    (tmp_path / "evidence.json").write_bytes(content.replace(b"950", b"95"))
    result = run_command()
    assert (result.returncode, result.stderr) == (1, "INVALID: The signature does not match the document.\n")


def test_the_wrong_tenant_key_set_or_log_is_refused(tenant, content):
    with pytest.raises(BadEvidence, match="not 'other'"):
        verify_evidence(content, fetch_keys(tenant), tenant="other")
    with pytest.raises(BadEvidence, match="not a JSON Web Key Set"):
        verify_evidence(content, "[]")
    document, log = json.loads(content), b"".join(log_transfer.export_log(tenant.tenant))
    with pytest.raises(BadEvidence, match="does not have the hash"):
        verify_event_hashes(document, log.replace(b"reviewer", b"intruder").splitlines())
    lines = [json.loads(line) for line in log.splitlines()]
    listed_seqs = {event["seq"] for event in document["events"]}
    edited_event = next(e for line in lines if (e := line.get("event")) and e[0] in listed_seqs and e[3])
    edited_event[3][0] = '"edited"'
    with pytest.raises(BadEvidence, match="has been changed"):
        verify_event_hashes(document, [json.dumps(line).encode() for line in lines])
    with pytest.raises(BadEvidence, match="has no event"):
        verify_event_hashes(document, log.splitlines()[:2])
