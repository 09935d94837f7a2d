"""What a process creates and imports when it starts."""

import subprocess
import sys

import pytest

from tests.support.instance import ROOT, CordonInstance

DEFERRED_MODULES = {"memory.accounts.admin", "memory.archive.log_shipping", "jwt"}
START_WEB_PROCESS = """
import asyncio, sys
from asgiref.testing import ApplicationCommunicator
from cordonsite.asgi import application
from django.core.management import call_command

async def start_application():
    communicator = ApplicationCommunicator(application, {"type": "lifespan"})
    await communicator.send_input({"type": "lifespan.startup"})
    await communicator.receive_output(60)

asyncio.run(start_application())
print(*sys.modules)
call_command("check", tags=["admin"])
"""


def list_imported_modules(directory, source):
    environment = CordonInstance(directory).environment
    output = subprocess.check_output([sys.executable, "-c", source], cwd=ROOT, env=environment, text=True, timeout=120)
    return set(output.split())


@pytest.mark.parametrize("arguments", [["help"], ["create_tenant", "--help"]])
def test_help_creates_no_file(tmp_path, arguments):
    assert "create_tenant" in CordonInstance(tmp_path).run_command(*arguments).stdout
    assert list(tmp_path.iterdir()) == []


def test_help_imports_no_deferred_module(tmp_path):
    source = "import sys; from cordonsite.__main__ import main; main(); print(*sys.modules)"
    assert not DEFERRED_MODULES & list_imported_modules(tmp_path, source)


def test_the_web_process_imports_the_deferred_modules_before_its_first_request(tmp_path):
    assert list_imported_modules(tmp_path, START_WEB_PROCESS) >= DEFERRED_MODULES
