"""Checks the free space on the embedded database's disk."""

import shutil

from django.conf import settings

MAX_RESERVE_BYTES = 256 * 1024 * 1024


def get_shortfall_bytes(*, is_resuming: bool = False) -> int:
    """Return how many more bytes must be free. If `is_resuming`, include the space to rewrite the append-only file."""
    if settings.ENGINE_SOCKET is None:
        return 0
    directory = settings.DATA_DIR / "graph"
    total_bytes, _, free_bytes = shutil.disk_usage(directory if directory.exists() else settings.DATA_DIR)
    required_bytes = min(MAX_RESERVE_BYTES, total_bytes // 10)
    if is_resuming:
        required_bytes += required_bytes // 4 + sum(
            path.stat().st_size for path in directory.glob("appendonlydir/appendonly*")
        )
    return int(max(0, required_bytes - free_bytes))


def describe_shortage() -> str:
    megabytes = get_shortfall_bytes(is_resuming=True) // 1_000_000
    remedy = f"They resume once {megabytes + 1:,} MB more is free." if megabytes else "They are about to resume."
    return f"The server's disk is almost full, so writes are refused. {remedy}"
