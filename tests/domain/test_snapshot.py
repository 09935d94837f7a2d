"""Creating and updating records. Misuse must raise, because the store would duplicate a node or lose the update."""

import pytest

from bench.policies.in_memory_snapshot import InMemorySnapshot
from memory.domain.sources.records import Source


@pytest.fixture
def snapshot():
    snapshot = InMemorySnapshot()
    snapshot.create_record(Source("a", trust=0.5))
    snapshot.commit([])
    return snapshot


def test_creating_an_existing_record_raises(snapshot):
    with pytest.raises(ValueError, match="already exists"):
        snapshot.create_record(Source("a"))
    assert snapshot.get_record(Source, "a").trust == 0.5


def test_updating_a_record_that_was_not_loaded_raises(snapshot):
    with pytest.raises(LookupError, match="not loaded"):
        snapshot.update_record(Source("b"))


def test_updating_a_record_that_is_known_to_be_missing_raises(snapshot):
    assert snapshot.get_record(Source, "b") is None
    with pytest.raises(LookupError, match="missing"):
        snapshot.update_record(Source("b"))


def test_an_upsert_creates_only_a_missing_record(snapshot):
    snapshot.upsert_record(Source("a", trust=1))
    snapshot.upsert_record(Source("b"))
    assert snapshot.commit([]) == [Source("b")]
    assert snapshot.get_record(Source, "a").trust == 1


def test_a_rollback_undoes_creations_and_updates(snapshot):
    snapshot.create_record(Source("b"))
    for name in "aab":
        snapshot.update_record(Source(name, trust=1))
    snapshot.rollback()
    assert snapshot.get_records(Source, "ab") == [Source("a", trust=0.5)]
