"""Log shipping when the storage fails, or stalls past the shipping lock's timeout so that two shippers overlap."""

import os
from contextlib import nullcontext

import pytest
from django.conf import settings
from django.core.files.storage import storages
from django.core.management import CommandError, call_command

from memory import locks, tasks
from memory.archive import log_shipping, segment_store
from memory.services import health


@pytest.fixture
def harness(make_tenant, monkeypatch):
    monkeypatch.setattr(segment_store, "BLOCK_SIZE", 10)
    harness = make_tenant("open", live=True)
    harness.team = harness.add_agent("a")
    log_shipping.ship_log(harness.caller)
    return harness


@pytest.fixture
def ship_with_stall(harness, monkeypatch):
    """Return a function that ships the log, but expires the lock and calls `during_stall` before the first save."""

    def ship_log(during_stall, save_returns=True):
        storage, save = storages["archive"], storages["archive"].save

        def save_after_stall(name, content):
            monkeypatch.setattr(storage, "save", save)
            expire_shipping_lock(harness)
            during_stall()
            save(name, content)
            if not save_returns:
                raise TimeoutError

        monkeypatch.setattr(storage, "save", save_after_stall)
        log_shipping.ship_log(harness.caller)

    return ship_log


def expire_shipping_lock(harness):
    assert locks.get_redis_client().delete(locks.format_lock_key(f"shipping:{harness.tenant.graph}"))


def write_and_ship(harness, claim_count):
    for n in range(claim_count):
        harness.team.send_claim("s", "p", n)
    log_shipping.ship_log(harness.caller)


def list_archived_seqs(harness):
    return [event.seq for event in segment_store.SegmentStore(harness.tenant.graph).iter_events()]


def test_segments_that_overlap_are_read_as_one_log(harness, ship_with_stall):
    harness.team.send_claim("s", "p", "first")
    ship_with_stall(lambda: write_and_ship(harness, 2))
    log_shipping.ship_log(harness.caller)
    segment_store.SegmentStore(harness.tenant.graph).copy_events(
        harness.seq - 1, harness.team.send_report("s", {"p": "last"})["seq"]
    )
    assert list_archived_seqs(harness) == list(range(1, harness.seq + 1))
    assert log_shipping.verify_graph_and_archive(harness.caller).difference is None


def test_a_late_rewrite_of_a_block_keeps_the_segments_after_it(harness):
    outdated_seq = harness.seq
    write_and_ship(harness, 2)
    segment_store.SegmentStore(harness.tenant.graph).rewrite_block(1, outdated_seq)
    assert list_archived_seqs(harness) == list(range(1, harness.seq + 1))


def test_a_shipper_that_resumes_with_an_open_file_corrupts_no_other_segment(harness, monkeypatch):
    harness.team.send_claim("s", "p", "first")
    fsync = os.fsync

    def fsync_after_stall(descriptor):
        monkeypatch.setattr(os, "fsync", fsync)
        expire_shipping_lock(harness)
        write_and_ship(harness, 2)
        os.write(descriptor, b"The rest of it.")

    monkeypatch.setattr(os, "fsync", fsync_after_stall)
    with pytest.raises(FileNotFoundError):
        log_shipping.ship_log(harness.caller)
    assert list_archived_seqs(harness) == list(range(1, harness.seq + 1))


@pytest.mark.parametrize("save_returns", [True, False])
@pytest.mark.parametrize("extra_count", [0, 10], ids=["a tail", "a whole block"])
def test_a_late_segment_does_not_restore_redacted_text(harness, ship_with_stall, save_returns, extra_count):
    for value in ["Quillfeather", *range(extra_count)]:
        harness.team.send_claim("s", "victim", value)
    with nullcontext() if save_returns else pytest.raises(segment_store.StorageError):
        ship_with_stall(
            lambda: harness.admin_client.post_json("/redactions", text="Quillfeather", reason="A name."), save_returns
        )
    log_shipping.ship_log(harness.caller)
    archived_bytes = b"".join(
        path.read_bytes() for path in (settings.DATA_DIR / "archive" / harness.tenant.graph).iterdir()
    )
    assert b"Quillfeather" not in archived_bytes
    assert b"[redacted " in archived_bytes
    assert log_shipping.verify_graph_and_archive(harness.caller).difference is None


def test_a_late_segment_from_a_crashed_shipper_does_not_restore_redacted_text(harness):
    for value in ["Quillfeather", *range(10)]:
        harness.team.send_claim("s", "victim", value)
    log_shipping.ship_log(harness.caller)
    directory = settings.DATA_DIR / "archive" / harness.tenant.graph
    late_segment = min(directory.iterdir())
    content = late_segment.read_bytes()
    harness.admin_client.post_json("/redactions", text="Quillfeather", reason="A name.")
    late_segment.write_bytes(content)
    log_shipping.sync_archive(harness.tenant.build_caller())
    assert not any(b"Quillfeather" in path.read_bytes() for path in directory.iterdir())


def test_a_read_continues_when_its_remaining_segments_are_merged(harness):
    write_and_ship(harness, 1)
    events = segment_store.SegmentStore(harness.tenant.graph).iter_events()
    first = next(events)
    write_and_ship(harness, 10)
    assert [event.seq for event in (first, *events)] == list(range(1, harness.seq + 1))


def test_a_command_reports_why_the_storage_is_unusable(harness, settings):
    settings.STORAGES = settings.STORAGES | {"archive": {"BACKEND": "not_installed.Storage"}}
    with pytest.raises(CommandError, match=r"storage cannot be used.*not_installed"):
        call_command("verify", tenant=harness.tenant.slug)


def test_a_hung_storage_is_reported_until_shipping_resumes(harness, monkeypatch):
    health.reset_shipping_stall()
    for _ in range(health.MAX_STALLED_CHECKS):
        tasks.check_log_shipping()
    assert not health.is_unarchived(harness.tenant.graph)
    tasks.check_log_shipping()
    assert health.is_unarchived(harness.tenant.graph)
    monkeypatch.setattr(tasks, "run_due_jobs", lambda *_: None)
    tasks.ship_logs()
    assert not health.is_unarchived(harness.tenant.graph)
