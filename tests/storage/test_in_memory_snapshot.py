"""The in-memory snapshot, on which the rules are tested, must agree with FalkorDB."""

from secrets import token_hex
from typing import get_args

from hypothesis import settings
from hypothesis.stateful import run_state_machine_as_test

from memory.domain.actions import proposals
from memory.domain.events import Actor
from memory.domain.facts import imports
from memory.domain.facts.records import Fact
from memory.domain.facts.report_payload import Claim, Report
from memory.domain.policy import ApprovalKind
from memory.domain.snapshot import Snapshot
from memory.domain.sources import rules as source_rules
from memory.domain.values import Value
from memory.storage.batch import Command, WriteCache
from memory.storage.commit import create_graph
from memory.storage.engine import Graph
from memory.storage.reader import Reader
from tests.domain.rules_machine import AGENTS, COORDINATOR, FEEDS, MINUTE_MS, SETTINGS, SUBJECTS, RulesMachine

# `load_records` is compared through the events. Outages are not stored in the graph.
QUERY_NAMES = Snapshot.__abstractmethods__ - {"load_records", "list_outages"}
UNORDERED_QUERY_NAMES = {
    *("list_subject_names", "list_agents", "list_facts_by_source", "list_dependent_facts", "list_beliefs_by_subject"),
    *("list_stored_values", "list_subject_names_by_predicate", "list_open_alerts", "list_open_item_ids"),
}


def iter_queries(facts, now):
    """Yield the method name, arguments and keyword arguments of queries that cover `facts`."""
    for name in ("list_agents", "list_leased_subject_names", "list_open_alerts"):
        yield name, [], {}
    for source in AGENTS + FEEDS:
        yield from ((name, [source], {}) for name in ("list_facts_by_source", "list_retractions_by_source"))
    for subject in SUBJECTS:
        yield from ((name, [[subject]], {}) for name in ("list_facts_by_subject", "list_beliefs_by_subject"))
        yield "list_open_item_ids", [[subject], now], {}
    for fact in facts:
        yield from (
            (name, [[fact.dispute_key]], {})
            for name in ("list_cited_facts", "list_quarantined_facts", "list_eligible_facts")
        )
        yield "list_dependent_facts", [[fact.id]], {}
        yield "list_proposals_by_basis", [fact.id], {}
        yield from ((name, [[fact.slot]], {}) for name in ("list_imported_facts", "list_facts_by_slot"))
        yield "list_facts_by_other_writers", [[fact.subject], fact.writer], {}
        yield "find_slot_leaders", [[fact.slot], now - fact.n % 3 * MINUTE_MS], {}
        yield "load_texts", [[(fact.seq, fact.text)]], {}
    yield from (("list_live_approvals", [kind], {}) for kind in get_args(ApprovalKind))
    yield from (("list_stored_values", [["p"]], {"invert": invert}) for invert in (False, True))
    yield "list_subject_names", [], {}
    yield "list_subject_names_by_predicate", [["tags"]], {}


class MirroredMachine(RulesMachine):
    """Runs each command on a graph too. `nonempty_names` collects the queries that returned a row."""

    def __init__(self, nonempty_names):
        super().__init__()
        self.graph, self.nonempty_names = Graph(f"mirror.{token_hex(4)}"), nonempty_names
        create_graph(self.graph)

    def run_rule(self, actor, domain_rule, *arguments):
        actor, event_count = Actor("agent", actor) if isinstance(actor, str) else actor, len(self.snapshot.events)
        write_cache, commands = WriteCache(self.graph), [Command(actor, lambda tx: domain_rule(tx, *arguments))]
        write_cache.prefetch(commands)
        write_cache.commit(batch := write_cache.prepare_batch(commands), 0)
        try:
            return super().run_rule(actor, domain_rule, *arguments)
        finally:
            assert self.snapshot.events[event_count:] == batch.events

    def teardown(self):
        try:
            if self.snapshot.events:
                self.import_row()
                self.compare_queries()
        finally:
            self.graph.delete()

    def import_row(self):
        row = Report("row", "s", (Claim("p", Value.from_data(1)),))
        self.run_rule(COORDINATOR, imports.start_import, "file", "file.csv")
        self.run_rule(COORDINATOR, imports.add_row, "file", row, self.snapshot.head.seq)
        self.run_rule(COORDINATOR, source_rules.register_agent, "proposer", self.snapshot.list_agents()[0].role)
        fact = max(self.snapshot.find_records(Fact), key=lambda fact: fact.n)
        self.run_rule(
            "proposer", proposals.propose_action, proposals.ProposalRequest("p", "s", row.claims[0].value, (fact.id,))
        )

    def compare_queries(self):
        for name, arguments, options in iter_queries(self.snapshot.find_records(Fact), self.now):
            snapshots = self.snapshot, Reader(self.graph.name)
            actual, expected = (getattr(snapshot, name)(*arguments, **options) for snapshot in snapshots)
            if name in UNORDERED_QUERY_NAMES:
                actual, expected = sorted(actual, key=repr), sorted(expected, key=repr)
            assert actual == expected, name
            if expected:
                self.nonempty_names.add(name)


def test_in_memory_commands_and_queries_agree_with_the_engine(server_url):
    nonempty_names = set()
    run_state_machine_as_test(lambda: MirroredMachine(nonempty_names), settings=settings(SETTINGS, max_examples=15))
    assert nonempty_names == QUERY_NAMES
