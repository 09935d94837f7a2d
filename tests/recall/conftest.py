import pytest


@pytest.fixture
def agent(open_tenant):
    return open_tenant.add_agent("a")
