"""Detect that the embedded database's files were replaced by a copy, such as a file-level backup.

Copying does not preserve ctime. Each start recreates a marker file in `graph/` and records its ctime in a second file.
"""

from pathlib import Path

from django.conf import settings

from memory.archive.disk import write_atomically


def is_copy() -> bool:
    marker, recorded = _get_paths()
    return marker.exists() and recorded.exists() and recorded.read_text() != str(marker.stat().st_ctime_ns)


def mark_as_original() -> None:
    marker, recorded = _get_paths()
    recorded.unlink(missing_ok=True)
    write_atomically(marker, [])
    write_atomically(recorded, [b"%d" % marker.stat().st_ctime_ns])


def _get_paths() -> tuple[Path, Path]:
    directory: Path = settings.DATA_DIR / "graph"
    return directory / "marker", directory / "marker-ctime"
