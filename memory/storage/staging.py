"""Uploads the strings of a large commit to the head in small writes, before the statement that commits them.

A statement blocks the server for a time proportional to its size. Staged strings have no effect until a commit refers
to them. If two processes stage at once, the later one takes over `staging_id`, and the other's commit fails its guard.
"""

from secrets import randbits

from memory.storage.engine import MATCH_HEAD, Graph, build_concat_expression

CHARACTERS_PER_PAGE = 1_000_000


class StagingArea:
    """Strings in pages. Each page is a list property of the head, which `h` must be bound to in an expression."""

    def __init__(self, graph: Graph) -> None:
        self._graph, self._id = graph, randbits(52) + 1
        self._pages: list[list[str]] = []

    @property
    def guard_condition(self) -> str:
        """The Cypher condition that the pages have not been overwritten or cleared."""
        return f"h.staging_id = {self._id}" if self._pages else "true"

    def add_text(self, text: str) -> str:
        """Add `text` to one page, and return the Cypher expression that reads it."""
        if not self._pages or sum(map(len, self._pages[-1])) + len(text) > CHARACTERS_PER_PAGE:
            self._pages.append([])
        self._pages[-1].append(text)
        return f"h.staged_{len(self._pages) - 1}[{len(self._pages[-1]) - 1}]"

    def add_long_text(self, text: str) -> str:
        """Like `add_text`, but split `text` over several pages."""
        parts = (text[start : start + CHARACTERS_PER_PAGE] for start in range(0, len(text), CHARACTERS_PER_PAGE))
        return build_concat_expression(*map(self.add_text, parts), separator="")

    def upload_pages(self, expected_hash: str) -> bool:
        """Write the pages, and return False if the head has moved or another process has started to stage."""
        for index, page in enumerate(self._pages):
            query = (
                f"{MATCH_HEAD} WHERE h.hash = $expected AND h.steps_left = 0 AND ($is_first OR h.staging_id = $id) "
                f"SET h.staging_id = $id, h.staged_{index} = $page RETURN 1"
            )
            parameters = {"expected": expected_hash, "is_first": index == 0, "id": self._id, "page": page}
            # Replication is ordered, so confirming the commit confirms its pages too.
            if not self._graph.write(query, parameters, confirm=False):
                return False
        return True

    def clear_pages(self) -> None:
        """Free the pages, unless another process has taken them over or a commit still needs them."""
        if self._pages:
            assignments = ", ".join(f"h.staged_{index} = []" for index in range(len(self._pages)))
            self._graph.write(
                f"{MATCH_HEAD} WHERE {self.guard_condition} AND h.steps_left = 0 SET h.staging_id = 0, {assignments}",
                confirm=False,
            )
