"""A read-only snapshot of a tenant's graph at one seq, which does not block its writers."""

from collections.abc import Collection, Iterable, Sequence
from itertools import batched
from operator import attrgetter
from threading import Lock
from typing import Any

import msgspec
from cachetools import LRUCache
from msgspec.structs import replace

from memory.domain.errors import InvalidInputError
from memory.domain.facts.records import Belief, BeliefHistory, Fact, Receipt, Retraction
from memory.domain.facts.staleness_archive import load_past_staleness
from memory.domain.merges.records import Aliases
from memory.domain.records import SINGLETON_KEY, PolicyRecord, Record, TextRef
from memory.domain.snapshot import RecordRef
from memory.domain.tenants.changes import PolicySet
from memory.storage.engine import Graph, ReadResult, build_concat_expression
from memory.storage.event_log import deserialize_event, find_seq_at_time, get_event_time, read_events
from memory.storage.queries import GraphQueries
from memory.storage.tables import get_table, hash_name

SUBJECT_BELIEF_LIMIT = 100
SETTINGS_CACHE_SIZE = 1000
MAX_FACTS_PER_QUERY = 1000

_VERSIONED_RECORD_TYPES = {Fact, Receipt, Retraction, Belief, Aliases, PolicyRecord}
_SETTINGS_REFS: list[RecordRef] = [(Aliases, SINGLETON_KEY), (PolicyRecord, SINGLETON_KEY)]
_PAST_BELIEFS_QUERY = (
    "UNWIND $slots AS slot CALL { WITH slot MATCH (n:PastBelief {slot: slot}) "
    "WHERE n.until > $seq AND n.since <= $seq RETURN n LIMIT 1 } WITH n.doc AS doc"
)
_MATCH_SUBJECT_BELIEFS = (
    "UNWIND $subjects AS subject "
    f"CALL {{ WITH subject MATCH (b:Belief {{subject: subject}}) RETURN b LIMIT {SUBJECT_BELIEF_LIMIT} }}"
)
_FACT_AND_VALUE = build_concat_expression(
    get_table(Fact).read_expression, "n.seq", "n.text", "e.texts[n.text]", separator=r"\n"
)
_SELECT_FACT_AND_VALUE = (
    f"MATCH (n:Fact {{key: id}}) WITH n MATCH (e:Event {{seq: n.seq}}) WITH {_FACT_AND_VALUE} AS doc"
)

_lock = Lock()
_settings_cache = LRUCache[tuple[str, int, int], dict[RecordRef, Record | None]](SETTINGS_CACHE_SIZE)


class Reader(GraphQueries):
    """A snapshot pinned to `at_seq` (default: the seq of its first query) and to `known_at` (default: that seq's time).

    Facts, beliefs, reports and the policy are returned as of that seq. Leases, approvals, alerts and sources are not
    versioned, and are returned in their current state.
    """

    can_rewind = True

    def __init__(self, graph: str, at_seq: int | None = None, known_at: int | None = None) -> None:
        super().__init__(Graph(graph))
        self.is_historical, self._at_seq, self._known_at = at_seq is not None, at_seq, known_at
        self._text_cache: dict[TextRef, Any] = {}

    @property
    def seq(self) -> int:
        # A preview advances `head`, but not `stored_head`.
        head = self.stored_head or self.head
        return head.seq if self._at_seq is None else self._at_seq

    @property
    def version(self) -> int:
        return self.head.get_version(self.seq)

    @property
    def now(self) -> int:
        if self.is_historical:
            self._known_at = get_event_time(self.graph, self.seq) if self._known_at is None else self._known_at
            return self._known_at
        return super().now

    @property
    def horizon(self) -> int:
        """The `valid_at` that includes every fact."""
        return self.head.get_max_effective_time(self.now)

    def find_seq(self, time: int) -> int:
        """Return the seq of the latest event that is not after `time`, or 0."""
        return find_seq_at_time(self.graph, time, self.seq, self.head.setbacks)

    def load_records(self, refs: Collection[RecordRef]) -> None:
        if (other_refs := [ref for ref in refs if ref not in _SETTINGS_REFS]) or self.stored_head is None:
            super().load_records(other_refs)
        if len(other_refs) < len(refs):
            self._load_settings()

    def _load_settings(self) -> None:
        """Load the policy and aliases. Nearly every read needs them, so each process caches them until they change."""
        with _lock:
            settings = _settings_cache.get((self.graph.name, self.instance_id, self.settings_stamp))
        if settings is None:
            results = self.read(
                [
                    f"MATCH (n:{get_table(record_type).label} {{key: $key}}) WITH n.doc AS doc"
                    for record_type, _ in _SETTINGS_REFS
                ],
                {"key": hash_name(SINGLETON_KEY)},
            )
            settings = {
                ref: get_table(ref[0]).decode(docs[0]) if docs else None
                for ref, docs in zip(_SETTINGS_REFS, results, strict=True)
            }
            with _lock:
                _settings_cache[self.graph.name, self.instance_id, self.settings_stamp] = settings
        self.records.update(settings)
        self.rewind_records(_SETTINGS_REFS)

    def load_texts(self, refs: Iterable[TextRef]) -> dict[TextRef, Any]:
        self._text_cache |= super().load_texts(ref for ref in refs if ref not in self._text_cache)
        return self._text_cache

    def load_facts_with_values(self, ids: Sequence[str]) -> list[Fact]:
        """Load the facts `ids` and their values in one round trip. `ids` must come from stored records, not from user
        input.
        """
        missing_ids = [id_ for id_ in ids if (Fact, id_) not in self.records]
        for id_batch in batched(missing_ids, MAX_FACTS_PER_QUERY, strict=False):
            self._cache_facts_with_values(self.query_docs(f"UNWIND $ids AS id {_SELECT_FACT_AND_VALUE}", ids=id_batch))
        return self.get_records(Fact, ids)

    def load_subject_beliefs(self, subjects: Collection[str]) -> dict[str, list[Belief]]:
        """Return the beliefs of each of `subjects` in order. Omit a subject with SUBJECT_BELIEF_LIMIT or more.

        This is the most frequent read, so it also loads the leading facts and their values in the same round trip.
        """
        # A historical read skips the current leader of each belief whose value has changed since.
        unchanged_filter = "WITH b WHERE b.changed <= $seq" if self.is_historical else ""
        queries = [
            f"{_MATCH_SUBJECT_BELIEFS} WITH b.doc AS doc",
            f"{_MATCH_SUBJECT_BELIEFS} {unchanged_filter} WITH b.fact AS id {_SELECT_FACT_AND_VALUE}",
        ]
        docs, leaders = self.read(queries, {"subjects": list(map(hash_name, subjects)), "seq": self._at_seq or 0})
        self._cache_facts_with_values(leaders)
        beliefs: dict[str, list[Belief]] = {subject: [] for subject in subjects}
        for belief in sorted(self.cache_records(Belief, docs), key=attrgetter("n")):
            beliefs[belief.subject].append(belief)
        complete = {subject: group for subject, group in beliefs.items() if len(group) < SUBJECT_BELIEF_LIMIT}
        if targets := {name: self.aliases.resolve_name(name) for name in subjects if name in self.aliases.targets}:
            merged = self.load_subject_beliefs(set(targets.values()))
            complete = {name: group for name, group in complete.items() if name not in targets}
            complete |= {name: merged[target] for name, target in targets.items() if target in merged}
        return complete

    def _cache_facts_with_values(self, rows: list[str]) -> None:
        docs = []
        for doc, seq, text_index, text in (row.split("\n") for row in rows):
            docs.append(doc)
            self._text_cache[int(seq), int(text_index)] = msgspec.json.decode(text)
        self.cache_records(Fact, docs)

    def validate_read(self, result: ReadResult) -> None:
        if (self._at_seq or 0) > result.head.seq:
            raise InvalidInputError({"at_seq": f"the log ends at {result.head.seq}"})

    def rewind_records(self, refs: Iterable[RecordRef]) -> None:
        """Revert the newly loaded records `refs` to their state at the pinned seq."""
        seq, changed_facts, changed_beliefs = self.seq, [], []
        for ref in refs:
            if ref[0] not in _VERSIONED_RECORD_TYPES:
                continue
            match self.records[ref]:
                case Fact() | Receipt() | Retraction() as record if record.seq > seq:
                    self.records[ref] = None
                case Fact() as fact if (past_fact := fact.as_of(seq)) is not fact:
                    changed_facts.append(past_fact)
                case Belief() as belief if belief.since > seq:
                    changed_beliefs.append(belief)
                case Aliases() as aliases if aliases.history:
                    self.records[ref] = aliases.as_of(seq)
                case PolicyRecord() as policy_record if policy_record.seqs[-1] > max(seq, 1):
                    self.records[ref] = self._load_historical_policy(
                        tuple(n for n in policy_record.seqs if n <= max(seq, 1))
                    )
        if changed_facts:
            self.records.update(((Fact, fact.id), fact) for fact in load_past_staleness(self, changed_facts, seq))
        if changed_beliefs:
            self._rewind_beliefs(changed_beliefs)

    def _rewind_beliefs(self, beliefs: list[Belief]) -> None:
        seq = self.seq
        leader_histories = {
            b.key: b.previous_leaders for b in beliefs if b.previous_leaders and b.previous_leaders[0][0] <= seq
        }
        if older_slots := [hash_name(belief.key) for belief in beliefs if belief.key not in leader_histories]:
            segments = map(
                get_table(BeliefHistory).decode, self.query_docs(_PAST_BELIEFS_QUERY, slots=older_slots, seq=seq)
            )
            leader_histories |= {segment.slot: segment.leaders for segment in segments}
        leaders = {
            slot: next(entry for entry in reversed(history) if entry[0] <= seq)
            for slot, history in leader_histories.items()
        }
        self.load_facts_with_values([fact_id for _, fact_id in leaders.values() if fact_id])
        for belief in beliefs:
            since, fact_id = leaders[belief.key]
            past_belief = belief.replace_leader(self.require_record(Fact, fact_id) if fact_id else None, since)
            if self.overlaps_commit and not self.is_historical and belief.value_since > seq:
                # The earlier `value_since` is not stored. It is `since`, unless an earlier leader had the same value.
                past_belief = replace(past_belief, value_since=since)
            self.records[Belief, belief.key] = past_belief

    def _load_historical_policy(self, seqs: tuple[int, ...]) -> PolicyRecord:
        [stored_event] = read_events(self.graph, seqs[-1], seqs[-1])
        return PolicyRecord(
            next(c.toml for c in deserialize_event(stored_event).changes if isinstance(c, PolicySet)), seqs
        )
