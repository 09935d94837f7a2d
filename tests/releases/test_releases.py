"""The data directory that each release wrote opens with the same content."""

import json
import tarfile
from pathlib import Path

import httpx
import pytest

from cordon_client import Cordon, verify_evidence
from tests.support.api_client import ApiClient, assert_ok
from tests.support.instance import CordonInstance, wait_until

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/expected.json"))


@pytest.fixture(scope="module", params=RELEASES, ids=lambda path: path.name)
def release(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("release")
    with tarfile.open(request.param / "data.tar.xz") as archive:
        archive.extractall(directory, filter="data")
    with CordonInstance(directory, "--no-demo") as cordon:
        cordon.recorded = json.loads((request.param / "expected.json").read_text())
        yield cordon


def select_fields(actual, expected):
    """Drop the fields that `expected` lacks, since a later release may add some."""
    if isinstance(actual, dict) and isinstance(expected, dict):
        return {name: select_fields(actual[name], value) for name, value in expected.items() if name in actual}
    if isinstance(actual, list) and isinstance(expected, list) and len(actual) == len(expected):
        return list(map(select_fields, actual, expected, strict=False))
    return actual


def test_every_read_returns_the_recorded_response(release):
    assert "restored" not in release.output
    for tenant in release.recorded["tenants"].values():
        with ApiClient(release.url, tenant["token"]) as admin_client:
            assert admin_client.get_json("/digest") == tenant["digest"]
            for path, expected in tenant["answers"].items():
                url = httpx.URL(path)
                assert select_fields(admin_client.list_items(url.path, **url.params), expected) == expected, path


def test_the_hash_chain_and_the_archive_verify(release):
    for slug, tenant in release.recorded["tenants"].items():
        assert tenant["digest"]["digest"] in release.run_checked("verify", "--tenant", slug)


def test_the_password_and_the_signing_key_remain_valid(release):
    with httpx.Client(base_url=release.url, follow_redirects=True) as browser:
        browser.get("/accounts/login/")
        fields = {"login": "admin", "password": release.recorded["password"]}
        browser.post("/accounts/login/", data=fields | {"csrfmiddlewaretoken": browser.cookies["csrftoken"]})
        assert browser.get("/admin/").url.path == "/admin/"
        assert assert_ok(browser.get("/.well-known/jwks.json")) == release.recorded["keys"]


def test_every_approval_has_an_evidence_document_that_verifies(release):
    kinds = set()
    for slug, tenant in release.recorded["tenants"].items():
        with ApiClient(release.url, tenant["token"]) as admin_client:
            for approval in admin_client.list_items("/approvals"):
                content = admin_client.get(f"/approvals/{approval['id']}/evidence").content
                document = verify_evidence(content, release.recorded["keys"], tenant=slug)
                assert [vote["actor"]["name"] for vote in document["votes"]] == [
                    review["by"] for review in approval["reviews"]
                ]
                assert (document["grant"] is not None) == (approval["status"] == "executed")
                kinds.add(document["approval"]["kind"])
    assert kinds == {"action", "promote", "reassign", "merge"}


def test_the_client_sends_the_reports_in_its_outbox(release, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(release.directory / "state"))
    token = release.recorded["agent_token"]
    with Cordon(release.url, token), ApiClient(release.url, token) as agent:
        [belief] = wait_until(lambda: agent.list_items("/beliefs", subject="api", predicate="queued"))
    assert belief["value"] == "while offline"
    release.run_checked("verify", "--tenant", "operations")
