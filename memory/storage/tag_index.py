"""Find all events with a rare change tag. The graph does not index tags, so the result of the scan is cached."""

from django.core.cache import cache

from memory.storage.event_log import find_event_seqs, format_tag_fragment
from memory.storage.reader import Reader

SCAN_WINDOW_SIZE = 50_000
CACHE_TTL_SECONDS = 7 * 24 * 3600


def list_seqs_with_tag(reader: Reader, tag_prefix: str) -> list[int]:
    """Return, in order, the seqs up to `reader.seq` of the events with a change whose tag starts with `tag_prefix`.

    Only the events after the previous call's are scanned.
    """
    # A restore reuses seqs, and changes `epoch_floor`. Reading `head` also sets `instance_id`.
    epoch_floor = reader.head.epoch_floor
    cache_key = f"tag-index:{reader.graph.name}:{reader.instance_id}:{epoch_floor}:{tag_prefix}"
    scanned_seq, seqs = cache.get(cache_key) or (0, list[int]())
    while scanned_seq < reader.seq:
        first_seq, scanned_seq = scanned_seq + 1, min(scanned_seq + SCAN_WINDOW_SIZE, reader.seq)
        fragments = [format_tag_fragment(tag_prefix)]
        seqs += sorted(find_event_seqs(reader.graph, first_seq, scanned_seq, fragments, SCAN_WINDOW_SIZE))
        cache.set(cache_key, (scanned_seq, seqs), CACHE_TTL_SECONDS)
    return [seq for seq in seqs if seq <= reader.seq]
