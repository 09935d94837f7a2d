"""Compares a graph with a replay of its log, without blocking writes."""

import re
from collections import Counter
from typing import NamedTuple

from memory.storage import graph_pages
from memory.storage.engine import Graph
from memory.storage.hash_chain import ChainVerifier, iter_stored_events
from memory.storage.shadow_graph import ShadowGraph, create_shadow_graph


class VerificationResult(NamedTuple):
    """`difference` describes how the graph differs from a replay of its log, or is None if they match."""

    seq: int
    digest: str
    difference: str | None = None


def compare_with_log(graph: Graph) -> VerificationResult:
    """Raise at the first corrupt event."""
    with create_shadow_graph(graph) as shadow:
        result = compare_with_shadow(shadow, ChainVerifier())
        shadow.require_original_not_replaced()
        return result


def compare_with_shadow(shadow: ShadowGraph, chain: ChainVerifier) -> VerificationResult:
    """Compare the graphs part by part, replaying concurrent writes so that each part is compared at one seq."""

    def replay_new_events(seq: int) -> None:
        shadow.replay(chain.verify_events(iter_stored_events(shadow.original, chain.seq + 1, seq)))
        chain.verify_end(seq)

    replay_new_events(start_seq := shadow.original.read().head.seq)
    digest, differences = graph_pages.UnorderedDigest(), _DifferenceSummary()
    for expected in graph_pages.iter_pages(shadow.graph):
        digest.add(expected.lines)
        actual = graph_pages.read_matching_page(shadow.original, expected)
        replay_new_events(actual.head.seq)
        current_expected = (
            expected if chain.seq == expected.head.seq else graph_pages.read_matching_page(shadow.graph, expected)
        )
        differences.compare_lines(
            current_expected.lines + current_expected.summary_lines, actual.lines + actual.summary_lines
        )
    digest.add(expected.summary_lines)
    return VerificationResult(
        chain.seq,
        str(digest) if chain.seq == start_seq else compute_shadow_digest(shadow).digest,
        differences.format_summary(),
    )


def compute_shadow_digest(shadow: ShadowGraph) -> VerificationResult:
    seq_and_digest = graph_pages.try_compute_digest(shadow.graph)
    assert seq_and_digest, "Only its owner writes to a shadow graph"
    return VerificationResult(*seq_and_digest)


class _DifferenceSummary:
    """Records the kinds and first seq of differing lines, but never their content, which may be sensitive."""

    def __init__(self) -> None:
        self.kinds: set[str] = set()
        self.first_seq: int | None = None

    def compare_lines(self, expected: list[str], actual: list[str]) -> None:
        if sorted(expected) == sorted(actual):
            return
        expected_counts, actual_counts = Counter(expected), Counter(actual)
        for line in (expected_counts - actual_counts) + (actual_counts - expected_counts):
            self.kinds.add(line.partition(" ")[0])
            if seq_match := re.search(r'(?:^Event |"seq":|"since":)(\d+)', line):
                self.first_seq = min(int(seq_match[1]), self.first_seq or int(seq_match[1]))

    def format_summary(self) -> str | None:
        if not self.kinds:
            return None
        kinds = ", ".join(sorted(self.kinds & graph_pages.LINE_KINDS)) or "nodes or edges that Cordon did not make"
        return f"The graph differs from its log in: {kinds}." + (
            f" The first is from event {self.first_seq}." if self.first_seq else ""
        )
