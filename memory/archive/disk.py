"""Atomic, durable file writes."""

import os
from collections.abc import Iterable
from pathlib import Path
from secrets import token_hex
from typing import Any

from django.core.files.storage import FileSystemStorage


def sync_path(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def create_directory(path: Path) -> None:
    if not path.is_dir():
        create_directory(path.parent)
        path.mkdir(mode=0o700, exist_ok=True)
        sync_path(path.parent)


def write_atomically(path: Path, chunks: Iterable[bytes], mode: int = 0o600) -> None:
    temporary_path = path.with_name(f"partial-{token_hex(8)}")
    try:
        temporary_path.touch(mode=mode)
        with temporary_path.open("wb") as file:
            file.writelines(chunks)
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
    sync_path(path.parent)


class SyncedStorage(FileSystemStorage):
    """A file system storage that writes each file atomically and syncs it."""

    def _save(self, name: str, content: Any) -> str:
        path = Path(self.path(name))
        create_directory(path.parent)
        # These files' writers have crashed or stalled, and they may contain a text that has since been redacted.
        for abandoned_path in path.parent.glob("partial-*"):
            abandoned_path.unlink(missing_ok=True)
        write_atomically(path, content.chunks(), mode=0o666)
        return name
