"""Shared fixtures: one FalkorDB and one HTTP server per test process. Each test creates its own tenants."""

import signal
import threading

import pytest
import uvicorn

pytest.register_assert_rewrite("tests.support")

from cordonsite.asgi import application
from cordonsite.supervisor.base import run_migrations
from cordonsite.supervisor.engine import run_engine
from tests.support.harness import TenantHarness
from tests.support.instance import find_free_port, wait_until
from tests.support.query_plans import record_unintended_scans
from tests.support.scripted_model import ScriptedModel
from tests.support.template_lookups import record_failed_lookups

# A shell starts a background job with SIGINT ignored. Subprocesses would inherit that, and never see a test's Ctrl-C.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def server_url(django_db_blocker):
    with django_db_blocker.unblock(), run_engine(allow_shared=False):
        run_migrations()
        port = find_free_port()
        web_server = uvicorn.Server(uvicorn.Config(application, port=port, lifespan="off", log_config=None))
        thread = threading.Thread(target=web_server.run)
        thread.start()
        wait_until(lambda: web_server.started)
        yield f"http://127.0.0.1:{port}"
        web_server.should_exit = True
        thread.join()


@pytest.fixture(scope="session")
def scan_violations():
    with record_unintended_scans() as violations:
        yield violations


@pytest.fixture(autouse=True)
def assert_no_unintended_scans(scan_violations):
    yield
    violations, scan_violations[:] = scan_violations[:], []
    assert not violations, "\n".join(violations)


@pytest.fixture(autouse=True)
def assert_no_failed_template_lookups():
    with record_failed_lookups() as failures:
        yield
    assert not failures, "\n".join(sorted(set(failures)))


@pytest.fixture
def make_tenant(server_url):
    """Yield a TenantHarness factory. At teardown, each tenant's log must verify and replay to the same graph."""
    harnesses = []

    def create_tenant(policy="rescue", **options):
        harnesses.append(TenantHarness(server_url, policy, **options))
        return harnesses[-1]

    yield create_tenant
    for harness in harnesses:
        harness.verify_log()
        harness.close()


@pytest.fixture
def rescue_tenant(make_tenant):
    return make_tenant("rescue")


@pytest.fixture
def open_tenant(make_tenant):
    return make_tenant("open")


@pytest.fixture
def script_model(settings, monkeypatch):
    """Return a function that installs a ScriptedModel for `reply`, and a fallback model if `fallback` is given."""

    def configure_models(reply, fallback=None):
        models = {"first": ScriptedModel(reply), "second": ScriptedModel(fallback, "fallback")}
        settings.MODEL, settings.FALLBACK_MODEL = "first", "second" if fallback else ""
        monkeypatch.setattr("memory.assistant.providers.create_model", lambda name: models[name].build_model())
        return models["first"]

    return configure_models
