"""After any history, recall returns exactly the beliefs of the reference model, and no note that it has withdrawn."""

from itertools import count

from hypothesis import strategies as st
from hypothesis.stateful import invariant, precondition, rule

from memory.domain.reserved_names import MEMORY_PREDICATE, build_memory_predicate
from tests.domain.rules_machine import choose_from_end
from tests.recall.helpers import recall_items, remember
from tests.storage.test_reference_model import AGENTS, StoreStateMachine, indexes, minutes_ago, run_histories

# Every belief, memory and note has one of these words.
QUESTION = "p q tags memo remark"


class RecallStateMachine(StoreStateMachine):
    def __init__(self, server_url):
        super().__init__(server_url)
        self.model.predicates |= {MEMORY_PREDICATE, build_memory_predicate("k")}
        self.model.multivalued_predicates.add(MEMORY_PREDICATE)
        self.numbers, self.secrets, self.redacted_secrets, self.claims_by_note = count(), [], [], {}

    def record_claim(self, fact_id, subject, predicate, value, writer, source, age, cites=()):
        claims, observed_at = [(predicate, value, False, list(cites))], self.get_past_time_ms(age)
        self.model.receive_claims([fact_id], subject, claims, writer, source or writer, observed_at, self.harness.now)

    @rule(
        subject=st.sampled_from("st"),
        key=st.sampled_from([None, "k"]),
        writer=st.sampled_from(AGENTS),
        source=st.sampled_from([None, "feed", "rumour"]),
        age=minutes_ago,
        cited_indexes=st.lists(indexes, max_size=1),
    )
    def send_memory(self, subject, key, writer, source, age, cited_indexes):
        cites = [choose_from_end(self.model.claims, index) for index in cited_indexes if self.model.claims]
        self.secrets.append(f"secret{next(self.numbers)}")
        text, observed_at = f"memo {self.secrets[-1]}", None if age is None else self.harness.format_time(-age)
        fields = {"subject": subject, "key": key, "source": source, "observed_at": observed_at}
        memory = remember(self.clients[writer], text, derived_from=[claim.id for claim in cites], **fields)
        self.record_claim(memory["id"], subject, build_memory_predicate(key), text, writer, source, age, cites)

    @rule(subject=st.sampled_from("st"), value=st.integers(0, 2), source=st.sampled_from([None, "feed", "rumour"]))
    def send_note(self, subject, value, source):
        note = f"remark {next(self.numbers)}"
        fact = self.clients["a"].send_claim(subject, "p", value, note=note, source=source)
        self.record_claim(fact["id"], subject, "p", value, "a", source, None)
        self.claims_by_note[note] = self.model.claims[-1]

    @precondition(lambda self: self.secrets and not self.redacted_secrets)
    @rule(number=indexes)
    def redact_secret(self, number):
        self.redacted_secrets.append(secret := choose_from_end(self.secrets, number))
        self.admin_client.post_json("/redactions", text=secret, reason="Private.")
        for claim in self.model.claims:
            if claim.value == f"memo {secret}":
                claim.value = self.harness.get_fact({"id": claim.id})["value"]

    def recall_beliefs(self, **moment):
        """Return the recalled (fact id, stale) pairs other than notes, and the recalled notes."""
        items = recall_items(self.admin_client, " ".join([QUESTION, *self.redacted_secrets]), limit=100, **moment)
        assert not any(secret in item["text"].split() for item in items for secret in self.redacted_secrets)
        beliefs = {(item["fact"], item["stale"]) for item in items if item["kind"] != "note"}
        return beliefs, {item["text"] for item in items if item["kind"] == "note"}

    def list_expected_beliefs(self, valid_at=float("inf")):
        return {(fact_id, is_stale) for *_, fact_id, is_stale in self.model.list_beliefs(valid_at)}

    @invariant()
    def check_matches_model(self):
        beliefs, notes = self.recall_beliefs()
        assert beliefs == self.list_expected_beliefs()
        active_notes = {note for note, c in self.claims_by_note.items() if self.model.get_status(c) == "active"}
        leading_notes = {note for note, c in self.claims_by_note.items() if self.model.find_top_claim(c) is c}
        assert leading_notes <= notes <= active_notes
        minutes = self.harness.seq % 4
        past_beliefs, _ = self.recall_beliefs(valid_at=self.harness.format_time(-minutes))
        assert past_beliefs == self.list_expected_beliefs(self.get_past_time_ms(minutes))
        self.recorded_reads[self.harness.seq] = beliefs, active_notes

    def teardown(self):
        for seq, (expected_beliefs, active_notes) in self.recorded_reads.items():
            beliefs, notes = self.recall_beliefs(at_seq=seq)
            assert beliefs == expected_beliefs
            assert notes <= active_notes
        self.harness.close()


def test_recall_matches_the_reference_model(server_url):
    """For a long run: HISTORIES=300 SEED=2 ./run test -k recall_model"""
    run_histories(lambda: RecallStateMachine(server_url))
