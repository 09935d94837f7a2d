from tests.support.browser_fixtures import admin_client, chromium, cordon, page, policy  # noqa: F401
from tests.support.deployment_fixtures import shared_directory, start_process  # noqa: F401
