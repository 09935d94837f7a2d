"""Fixtures for tests of evidence documents."""

import pytest

from tests.evidence.helpers import POLICY


@pytest.fixture
def tenant(make_tenant):
    harness = make_tenant(POLICY)
    harness.agent = harness.add_agent("bot")
    harness.reviewer = harness.add_member("reviewer")
    return harness
