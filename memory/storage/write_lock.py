"""An advisory write lock that prevents starvation between processes. Correctness depends only on the commit's guard.

A writer whose commits keep conflicting takes the lock, and the others wait. The oldest ticket wins. The lock expires,
so that a crashed process blocks nobody, and it lasts longer after a slower attempt. The head stores it in `turn` and
`turn_until`.
"""

from memory.storage.engine import MATCH_HEAD, Graph

MIN_LOCK_MS = 500
MAX_LOCK_MS = 60_000

EXCLUSIVE_TICKET = 1
"""The ticket of a rebuild that is about to swap the graph. No ticket is older, and the commit's guard enforces it."""

NOT_EXCLUSIVELY_LOCKED = f"(h.turn <> {EXCLUSIVE_TICKET} OR h.turn_until <= timestamp())"
RELEASE_LOCK = "h.turn = CASE WHEN h.turn = $ticket THEN 0 ELSE h.turn END"


def request_lock(graph: Graph, ticket: int, now: int, longest_attempt_ms: int) -> None:
    """Take the lock for `ticket`, unless an older ticket holds it and has not expired."""
    expires_at = now + min(MIN_LOCK_MS + 4 * longest_attempt_ms, MAX_LOCK_MS)
    graph.write(
        f"{MATCH_HEAD} WHERE h.turn = 0 OR h.turn >= $ticket OR h.turn_until <= $now "
        "SET h.turn = $ticket, h.turn_until = $until",
        {"ticket": ticket, "now": now, "until": expires_at},
    )


def acquire_exclusive_lock(graph: Graph, duration_ms: int) -> int | None:
    """Block all commits for `duration_ms`. Return the expiry by the server's clock, or None if already locked
    exclusively.
    """
    rows = graph.write(
        (
            f"{MATCH_HEAD} WHERE {NOT_EXCLUSIVELY_LOCKED} SET h.turn = {EXCLUSIVE_TICKET}, h.turn_until "
            f"= timestamp() + $ms RETURN h.turn_until"
        ),
        {"ms": duration_ms},
    )
    if not rows:
        return None
    # The holder replaces the graph with one that ends at a reader's seq, which excludes an unfinished chunked commit.
    graph.apply_pending_chunks()
    return int(rows[0][0])


def release_exclusive_lock(graph: Graph, expires_at: int) -> None:
    graph.write(
        f"{MATCH_HEAD} WHERE h.turn = {EXCLUSIVE_TICKET} AND h.turn_until = $until SET h.turn = 0",
        {"until": expires_at},
    )


def release_lock(graph: Graph, ticket: int) -> None:
    graph.write(f"{MATCH_HEAD} SET {RELEASE_LOCK}", {"ticket": ticket})
