"""A tenant with rules that ask a person, its agent, and a webhook receiver."""

import ssl
from datetime import timedelta

import pytest
import trustme

from approvals.notifications import outbox
from tests.support.tool_calls import build_policy
from tests.support.webhook_receiver import run_webhook_receiver

POLICY = build_policy(
    ("refunds", 'tool == "refund"', "ask", {"expires_seconds": 900}),
    ("deploys", 'tool == "deploy"', "ask", {"quorum": 2, "approvers": ["chief", "deputy"]}),
)


@pytest.fixture
def tenant(make_tenant):
    return make_tenant(POLICY)


@pytest.fixture
def agent(tenant):
    return tenant.add_agent("billing")


@pytest.fixture
def webhook(settings, monkeypatch):
    monkeypatch.setattr(outbox, "NON_URGENT_INTERVAL", timedelta(hours=1))
    settings.ALLOW_PRIVATE_WEBHOOKS = True
    with run_webhook_receiver() as server:
        yield server


@pytest.fixture
def certificate_authority():
    return trustme.CA()


@pytest.fixture
def tls_context(certificate_authority):
    """Return a server context with a certificate for 127.0.0.1."""
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    certificate_authority.issue_cert("127.0.0.1").configure_cert(context)
    return context


@pytest.fixture
def trust_certificate(certificate_authority, tmp_path, monkeypatch):
    """Return a function that makes new client contexts trust `certificate_authority`."""
    certificate_authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    return lambda: monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
