"""Start Cordon with only its runtime dependencies, to detect one that only the development dependencies provide."""

import tempfile
from pathlib import Path

from tests.support.instance import CordonInstance, wait_until

PROBE = "import memory.assistant.providers; from memory.services import health; assert health.is_worker_alive()"

with tempfile.TemporaryDirectory() as directory, CordonInstance(Path(directory)) as cordon:
    initial_pids = cordon.get_child_pids()
    wait_until(lambda: cordon.run_command("shell", "--no-imports", "--command", PROBE).returncode == 0)
    if cordon.get_child_pids() != initial_pids:
        raise SystemExit(cordon.output)
