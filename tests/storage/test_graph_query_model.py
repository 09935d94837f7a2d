"""Compares graph queries and changes, after random histories, with a naive model over `GET /beliefs`.

`test_reference_model.py` checks those beliefs against a model that shares no code with Cordon.
"""

import json
import os
from itertools import cycle
from random import Random

import pytest

from memory.services import belief_changes
from tests.support.api_client import assert_ok

POLICY = """
    [roles.team]
    [predicates.uses]
    type = "subject"
    many = true
    [predicates."*"]
    type = "json"
"""
SUBJECTS = ["a", "b", "a b", "c", "d"]
NAMES = [*SUBJECTS, "text"]
PREDICATES = ["uses", "link", "tier"]
WRITERS = ["w1", "w2", "w3"]


class RandomHistory:
    """Runs random operations, and records the beliefs and merges after each as (seq, beliefs, merge targets)."""

    def __init__(self, tenant, rng):
        self.tenant, self.rng, self.admin_client = tenant, rng, tenant.admin_client
        self.agents = [tenant.add_agent(name) for name in WRITERS]
        self.revocation_verbs = cycle(["revoke", "reinstate"])
        self.facts, self.merges, self.states = [], [], [(tenant.seq, [], {})]

    def run_operations(self, count):
        operations = [self.send_claim, self.retract_fact, self.toggle_revocation, self.promote_fact, self.toggle_merge]
        for operation in [self.send_claim] * 10 + self.rng.choices(operations, [14, 2, 2, 2, 2], k=count):
            operation()
            targets = {merge["alias"]: merge["into"] for merge in self.merges}
            self.states.append((self.tenant.seq, self.admin_client.list_items("/beliefs"), targets))

    def draw_value(self, predicate):
        values = {"uses": SUBJECTS, "link": [*NAMES, self.rng.sample(NAMES, 2)], "tier": [0, 1, [0, 1]]}
        return self.rng.choice(values[predicate])

    def send_claim(self):
        rng, predicate = self.rng, self.rng.choice(PREDICATES)
        response = rng.choice(self.agents).send_claim(
            rng.choice(SUBJECTS),
            predicate,
            self.draw_value(predicate),
            hedged=rng.random() < 0.15,
            cites=rng.sample(self.facts, min(len(self.facts), rng.random() < 0.2)),
            observed_at=self.tenant.format_time(-rng.choice([0, 0, 0, 5])),
        )
        self.facts.append(response)

    def retract_fact(self):
        assert_ok(self.admin_client.retract_fact(self.rng.choice(self.facts)))

    def toggle_revocation(self):
        verb = next(self.revocation_verbs)
        self.admin_client.post_json(f"/sources/w1/{verb}", reason="A test.")

    def promote_fact(self):
        if approvals := self.tenant.list_pending_approvals(kind="promote"):
            assert_ok(self.admin_client.decide_approval(self.rng.choice(approvals)))

    def toggle_merge(self):
        if self.merges and self.rng.random() < 0.4:
            assert_ok(self.admin_client.reverse_approval(self.merges.pop()))
            return
        alias, into = self.rng.sample(sorted(set(SUBJECTS) - {merge["alias"] for merge in self.merges}), 2)
        response = self.agents[1].post("/merges", json={"subject": alias, "into": into})
        if response.is_success and len(self.merges) < 2:
            approval = self.tenant.get_approval({"id": response.json()["approval"]})
            assert_ok(self.admin_client.decide_approval(approval))
            self.merges.append({"id": approval["id"], "alias": alias, "into": into})

    def draw_query(self):
        rng = self.rng
        where = {
            predicate: self.draw_value(predicate) for predicate in rng.sample(PREDICATES, rng.choice([0, 1, 1, 2]))
        }
        start = rng.sample(NAMES, rng.randint(1, 2)) if not where or rng.random() < 0.4 else None
        follow = [
            {"predicate": rng.choice(PREDICATES[:2]), "reverse": rng.random() < 0.5, "repeat": rng.random() < 0.5}
            for _ in range(rng.randint(start is not None, 2))
        ]
        return {"start": start, "where": where, "follow": follow}


class NaiveGraph:
    def __init__(self, beliefs, merge_targets):
        self.beliefs, self.merge_targets = beliefs, merge_targets

    def resolve_name(self, value):
        is_alias = isinstance(value, str) and value in self.merge_targets
        return self.resolve_name(self.merge_targets[value]) if is_alias else value

    def list_elements(self, belief):
        value = belief["value"]
        return [self.resolve_name(item) for item in ([value, *value] if isinstance(value, list) else [value])]

    def filter_names(self, names, where):
        for predicate, value in where.items():
            beliefs = [belief for belief in self.beliefs if belief["predicate"] == predicate]
            names &= {b["subject"] for b in beliefs if self.resolve_name(value) in self.list_elements(b)}
        return names

    def follow_step(self, names, step, fact_ids):
        links = [
            (belief["subject"], element)[:: -1 if step["reverse"] else 1]
            for belief in self.beliefs
            if belief["predicate"] == step["predicate"] and (fact_ids is None or belief["fact"] in fact_ids)
            for element in self.list_elements(belief)
            if isinstance(element, str)
        ]
        reached = set()
        for _ in range(len(NAMES) if step["repeat"] else 1):
            reached |= {target for source, target in links if source in names | reached}
        return reached

    def run_query(self, start, where, follow, fact_ids=None):
        """Return the names in the result. With `fact_ids`, only those facts are links."""
        names = set(map(self.resolve_name, start)) if start else self.filter_names(set(SUBJECTS), where)
        for step in follow:
            names = self.follow_step(names, step, fact_ids)
        return self.filter_names(names, where) if start else names


def list_expected_changes(states):
    """Return the differences between consecutive states, as (seq, subject, predicate, before, after) in JSON."""
    changes, old_values = [], {}
    for seq, beliefs, _ in states:
        values = {(b["subject"], b["predicate"], b["predicate"] == "uses" and b["value"]): b["value"] for b in beliefs}
        changes += (
            (seq, *slot[:2], json.dumps(old_values.get(slot)), json.dumps(values.get(slot)))
            for slot in old_values | values
            if old_values.get(slot) != values.get(slot)
        )
        old_values = values
    return changes


def check_queries(history, monkeypatch):
    rng, admin_client, result_count = history.rng, history.admin_client, 0
    for _ in range(60):
        # These counts select the full-text search and the predicate scan.
        counts = rng.choice([(0, 1), (9, 1)])
        monkeypatch.setattr("memory.storage.reader.Reader.count_lookup_rows", lambda *_, counts=counts: counts)
        seq, beliefs, merge_targets = rng.choice([history.states[-1], rng.choice(history.states[10:])])
        moment = {} if seq == history.tenant.seq else {"at_seq": seq}
        if rng.random() < 0.25:
            moment["valid_at"] = history.tenant.format_time(-2)
            beliefs = admin_client.list_items("/beliefs", **moment)
        graph, query = NaiveGraph(beliefs, merge_targets), history.draw_query()
        page = admin_client.post_json("/subjects/query", **query, **moment)
        assert sorted(item["subject"] for item in page["items"]) == sorted(graph.run_query(**query)), (query, moment)
        assert all(fact in beliefs for fact in page["facts"])
        assert all(item["subject"] in graph.run_query(**query, fact_ids=item["path"]) for item in page["items"])
        result_count += len(page["items"])
    assert result_count > 10


def check_changes(history, monkeypatch):
    rng, all_changes = history.rng, list_expected_changes(history.states)
    resolve_name = NaiveGraph([], history.states[-1][2]).resolve_name
    for _ in range(12):
        monkeypatch.setattr(belief_changes, "MAX_HISTORY_BELIEFS", rng.choice([0, 500]))
        after = rng.choice([0, rng.choice(history.states)[0]])
        subject, predicate = rng.choice([None, rng.choice(SUBJECTS)]), rng.choice([None, rng.choice(PREDICATES)])
        filters = {name: value for name, value in (("subject", subject), ("predicate", predicate)) if value}
        actual = [
            (item["seq"], item["subject"], item["predicate"], json.dumps(item["before"]), json.dumps(item["after"]))
            for item in history.admin_client.list_items("/changes", after=after, limit=rng.randint(3, 40), **filters)
        ]
        assert actual == sorted(actual, key=lambda change: change[0])
        assert sorted(actual) == sorted(
            change
            for change in all_changes
            if change[0] > after
            and predicate in (None, change[2])
            and resolve_name(subject) in (None, resolve_name(change[1]))
        )


@pytest.mark.parametrize("seed", range(int(os.environ.get("GRAPH_HISTORIES", "1"))))
def test_queries_and_changes_match_the_naive_model(make_tenant, monkeypatch, seed):
    history = RandomHistory(make_tenant(POLICY), Random(seed))
    history.run_operations(80)
    check_queries(history, monkeypatch)
    check_changes(history, monkeypatch)
