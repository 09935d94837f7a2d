"""Run processes on a wall clock that differs from the system's."""

import struct
import subprocess
from pathlib import Path


class OffsetClock:
    """A process that is started with `environment` reads the system time plus the current offset."""

    def __init__(self, directory):
        self._offset_file, library = directory / "offset", directory / "offset_clock.so"
        self._offset_file.write_bytes(bytes(8))
        subprocess.run(["gcc", "-shared", "-fPIC", "-o", library, Path(__file__).with_suffix(".c")], check=True)
        self.environment = {"LD_PRELOAD": str(library), "CLOCK_OFFSET_FILE": str(self._offset_file)}

    def set_offset(self, seconds):
        with self._offset_file.open("r+b") as file:
            file.write(struct.pack("q", seconds))
