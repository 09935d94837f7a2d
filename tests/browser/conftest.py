from tests.support.browser_fixtures import admin_client, chromium, cordon, page, policy  # noqa: F401
