"""FalkorDB 4.22.1, which production uses. To run any tests on it:

TEST_FALKORDB_MODULE=$(.venv/bin/python -m tests.support.production_falkordb) ./run test
"""

import ctypes.util
import platform
import re
import subprocess
from pathlib import Path

from uv import find_uv_bin

from tests.support.instance import ROOT

UV = find_uv_bin()


def install_module():
    """Install the module from the official wheel and return its path.

    The bundled shared libraries need glibc 2.38, so they are replaced with symlinks to the system's.
    """
    directory = ROOT / ".venv/falkordb-4.22.1"
    if not directory.exists():
        wheel_arguments = [
            "--python-platform",
            f"{platform.machine()}-manylinux_2_39",
            *("--python-version", "3.13"),
            "--only-binary",
            ":all:",
            "falkordblite==0.11.0",
        ]
        subprocess.run(
            [
                UV,
                "pip",
                "install",
                "--quiet",
                "--no-deps",
                "--link-mode",
                "copy",
                "--target",
                directory,
                *wheel_arguments,
            ],
            cwd=ROOT,
            check=True,
        )
        for bundled in directory.glob("*.libs/lib*"):
            name = ctypes.util.find_library(re.match(r"lib([a-z]+)", bundled.name)[1])
            bundled.unlink()
            bundled.symlink_to(next(Path("/usr/lib").glob(f"{platform.machine()}-*/{name}")))
    module_path = next(directory.rglob("falkordb.so"))
    module_path.chmod(0o755)
    return str(module_path)


if __name__ == "__main__":
    print(install_module())
