"""Fixtures and helpers for tests of a running instance, with or without Chromium."""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.instance import CordonInstance

expect.set_options(timeout=30_000)

# The headless shell opens a page with a quarter of the CPU time of the full browser. With None, Playwright uses its own
# build (.venv/bin/playwright install chromium).
CHROMIUM_PATH = os.environ.get("CHROMIUM") or next(
    filter(None, map(shutil.which, ("chromium-headless-shell", "chromium", "google-chrome"))), None
)

_cookies_by_url = {}


@pytest.fixture(scope="package")
def cordon(tmp_path_factory):
    """Yield an instance shared by the test files of one process, so tests must use distinct tenant and user names."""
    with CordonInstance(tmp_path_factory.mktemp("cordon"), "--no-demo") as instance:
        yield instance


@pytest.fixture(scope="module")
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM_PATH)


@pytest.fixture
def page(chromium):
    with chromium.new_context() as context, open_monitored_page(context) as page:
        yield page


@contextmanager
def open_monitored_page(context):
    """Yield a new page. Fail on any script error, content security policy violation or request to another host."""
    page, violations = context.new_page(), []
    page.on("pageerror", lambda error: violations.append(error))
    page.on("console", lambda message: "Content Security Policy" in message.text and violations.append(message.text))
    page.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or violations.append(request.url))
    page.on("dialog", lambda dialog: dialog.accept())
    yield page
    assert not violations


def sign_in(page, cordon):
    page.goto(cordon.url)
    page.get_by_label("Username").fill("admin")
    page.get_by_label("Password").fill(cordon.password)
    page.get_by_role("button", name="Sign in").click()


def navigate_to(page, title):
    link = page.locator("nav[aria-label=Pages] a", has_text=title)
    if not link.is_visible():
        page.locator("#more summary").click()
    link.click()


@pytest.fixture
def policy():
    """The policy of the tenant of `admin_client`. A test overrides it with `parametrize`."""
    return "rescue"


@pytest.fixture
def admin_client(page, cordon, policy, request):
    """Create a tenant, open its inbox in `page`, and return its admin's client."""
    slug = request.node.name[5:45]
    admin_client = cordon.create_tenant(slug, policy)
    cordon.create_operator("admin", slug, "coordinator")
    # Reuse the previous test's session, since checking a password takes a second.
    page.context.add_cookies(_cookies_by_url.get(cordon.url, []))
    if "/accounts/" in page.goto(f"{cordon.url}/t/{slug}/").url:
        sign_in(page, cordon)
        page.goto(f"{cordon.url}/t/{slug}/")
        _cookies_by_url[cordon.url] = page.context.cookies()
    return admin_client
