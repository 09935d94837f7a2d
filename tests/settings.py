"""The production settings, with a temporary data directory for each test run."""

import atexit
import os
import shutil
import tempfile

# Each xdist worker has its own data directory. Subprocesses started by an exercise inherit it.
_worker_id = os.environ.get("PYTEST_XDIST_WORKER", "main")
if os.environ.get("CORDON_TEST_RUN") != _worker_id:
    for name in [name for name in os.environ if name.startswith("CORDON_")]:
        del os.environ[name]
    os.environ |= {"CORDON_TEST_RUN": _worker_id, "CORDON_DATA_DIR": tempfile.mkdtemp(prefix="cordon-test-")}
    if module := os.environ.get("TEST_FALKORDB_MODULE"):
        os.environ["CORDON_FALKORDB_MODULE"] = module
    atexit.register(shutil.rmtree, os.environ["CORDON_DATA_DIR"], ignore_errors=True)

from cordonsite.settings import *  # noqa: E402, F403

# No test may reach the real Slack. Nothing can listen on port 0.
SLACK_API_URL = "http://127.0.0.1:0/"
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
