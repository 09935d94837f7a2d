"""Run Graphiti in an environment of its own."""

import json
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from uv import find_uv_bin

GRAPHITI_REQUIREMENT = "graphiti-core[falkordb]==1.0.1"


def measure_graphiti(engine_socket: str, workload: str, arguments: Sequence[object]) -> list[float]:
    """Return the median milliseconds that graphiti.py prints for `workload`."""
    options = ["--quiet", "--no-project", "--isolated", "--python", sys.executable, "--with", GRAPHITI_REQUIREMENT]
    script = [str(Path(__file__).parent / "graphiti.py"), engine_socket, workload]
    command = [find_uv_bin(), "run", *options, "--with", "httpx", "python", "-P", *script]
    return list(map(float, subprocess.check_output(command, input=json.dumps(arguments), text=True).split()))
