"""Stores one log as segment files in the archive's storage. Small segments are merged once they fill a block.

A shipper that stalls can outlive its lock, so segments can overlap. Each write uses a new file name, and deletes only
segments that it covers and that were listed before it read the graph. So a late write replaces nothing, and appears as
an overlap.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from secrets import token_hex
from typing import NamedTuple

from django.conf import settings
from django.core.files.base import ContentFile
from django.core.files.storage import Storage, storages

from memory.accounts import signing_keys
from memory.archive import log_format
from memory.domain.errors import InvalidInputError
from memory.storage.engine import Graph
from memory.storage.event_log import StoredEvent
from memory.storage.hash_chain import iter_stored_events, verify_range

BLOCK_SIZE = 1000

_SEGMENT_NAME_PATTERN = re.compile(r"(\d{12})-(\d{12})(?:-[0-9a-f]{8})?\.jsonl")


class StorageError(OSError):
    """Wraps the backend-specific errors of the archive's storage."""


class Segment(NamedTuple):
    first_seq: int
    last_seq: int
    name: str


def get_block_start(seq: int) -> int:
    return seq - (seq - 1) % BLOCK_SIZE


class SegmentStore:
    """The segments of the log of `graph`. `storage` defaults to the "archive" storage."""

    def __init__(self, graph: str, storage: Storage | None = None) -> None:
        self.graph, self._storage = graph, storage

    def list_segments(self) -> list[Segment]:
        matches = filter(None, map(_SEGMENT_NAME_PATTERN.fullmatch, self._list_storage()[1]))
        return sorted(Segment(int(match[1]), int(match[2]), f"{self.graph}/{match[0]}") for match in matches)

    def list_directories(self) -> list[str]:
        """Return the names of the graph directories, excluding the file system's own, such as lost+found."""
        return [name for name in self._list_storage()[0] if re.fullmatch(r".+\.[0-9a-f]{8}", name)]

    def list_irregular_blocks(self, end_seq: int) -> list[int]:
        """Return the first seq of each block in which an event up to `end_seq` is missing or is stored twice."""
        block_starts, covered_seq = set[int](), 0
        for first_seq, last_seq, _ in [
            *(segment for segment in self.list_segments() if segment.last_seq <= end_seq),
            (end_seq + 1, end_seq, ""),
        ]:
            if first_seq <= covered_seq:
                block_starts.add(get_block_start(first_seq))
            elif first_seq > covered_seq + 1:
                block_starts.update(range(get_block_start(covered_seq + 1), first_seq, BLOCK_SIZE))
            covered_seq = max(covered_seq, last_seq)
        return sorted(block_starts)

    def copy_events(self, first_seq: int, last_seq: int) -> int:
        """Copy events from `first_seq` to `last_seq` or the end of the block, whichever is first. Return the last seq
        copied.
        """
        block_end = get_block_start(first_seq) + BLOCK_SIZE - 1
        if last_seq >= block_end:
            return self.rewrite_block(first_seq, last_seq)
        self._write_segment(first_seq, last_seq)
        return last_seq

    def rewrite_block(self, seq: int, last_seq: int) -> int:
        """Write the block of `seq` as one segment that ends no later than `last_seq`, and return its last seq."""
        first_seq = get_block_start(seq)
        last_seq = min(first_seq + BLOCK_SIZE - 1, last_seq)
        covered_segments = [
            segment
            for segment in self.list_segments()
            if first_seq <= segment.first_seq and segment.last_seq <= last_seq
        ]
        self._write_segment(first_seq, last_seq)
        self._delete_segments(covered_segments)
        return last_seq

    def iter_events(self, min_seq: int = 0, after_seq: int = 0) -> Iterator[StoredEvent]:
        """Yield the events after `after_seq`. Raise if there is a gap, or if they end before `min_seq`."""
        segments, seq, trusted_keys = self.list_segments(), after_seq, signing_keys.get_trusted_keys()
        for segment in sorted(segments, key=lambda segment: (segment.first_seq, -segment.last_seq)):
            if segment.first_seq <= seq + 1 <= segment.last_seq:
                try:
                    log_file = log_format.LogFile(
                        f"The archive's {segment.name}", self.read_lines(segment), trusted_keys
                    )
                except FileNotFoundError:
                    if segment in self.list_segments():
                        raise
                    # The segment was merged after it was listed.
                    yield from self.iter_events(max(min_seq, segment.last_seq), seq)
                    return
                yield from islice(log_file, seq + 1 - segment.first_seq, None)
                seq = segment.last_seq
        if seq < max([min_seq, *(segment.last_seq for segment in segments)]):
            raise InvalidInputError({"The archive": f"has lost event {seq + 1} of {self.graph}"})

    def read_lines(self, segment: Segment) -> list[bytes]:
        with self._open_storage() as storage, storage.open(segment.name) as file:
            return list(file.read().splitlines())

    def clear(self) -> None:
        self._delete_segments(self.list_segments())

    def _list_storage(self) -> tuple[list[str], list[str]]:
        try:
            with self._open_storage() as storage:
                return storage.listdir(self.graph)
        except FileNotFoundError:
            return [], []

    def _write_segment(self, first_seq: int, last_seq: int) -> None:
        stored_events = list(iter_stored_events(Graph(self.graph), first_seq, last_seq))
        # A corrupt graph must not overwrite the archive that it would be restored from.
        verify_range(stored_events, first_seq, last_seq)
        signing_keys.register_key(settings.SECRET_KEY)
        with self._open_storage() as storage:
            name = f"{self.graph}/{first_seq:012}-{last_seq:012}-{token_hex(4)}.jsonl"
            storage.save(name, ContentFile(b"".join(log_format.encode_log_lines(stored_events))))

    def _delete_segments(self, segments: list[Segment]) -> None:
        with self._open_storage() as storage:
            for segment in segments:
                storage.delete(segment.name)

    @contextmanager
    def _open_storage(self) -> Iterator[Storage]:
        try:
            yield self._storage or storages["archive"]
        except FileNotFoundError:
            raise
        except Exception as error:
            raise StorageError(f"The archive's storage cannot be used: {error}") from error
