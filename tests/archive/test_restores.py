"""Changing the archive's storage, rotating the signing key, and sequence numbers that a restore reuses."""

import os
import stat
from datetime import timedelta

import httpx
import jwt
import pytest
from django.utils import timezone

from approvals.notifications import outbox
from approvals.notifications.models import Delivery, Target
from cordon_client import Cordon
from memory.accounts import members, signing_keys
from memory.accounts.models import SigningKey
from memory.archive import log_shipping, log_transfer
from memory.domain.records import PLAIN_SEQ_DELAY_MS, Head, Restoration
from memory.services import log_statistics
from memory.storage import connection
from tests.archive.test_durability import (
    get_digest,
    list_segment_paths,
    populated_tenant,  # noqa: F401
    restore_tenant,
)
from tests.support.api_client import assert_ok, parse_error
from tests.support.harness import get_or_create_user


@pytest.fixture
def tenant(populated_tenant):  # noqa: F811
    return populated_tenant


def delete_and_recover_graph(tenant):
    tenant.graph.delete()
    log_shipping.recover_graph(tenant.caller)


def write_reports(tenant, count):
    for index in range(count):
        tenant.team.send_claim("other", "p", index)


def test_a_new_storage_is_filled_with_the_whole_log(tenant, settings, tmp_path):
    archive = settings.STORAGES["archive"]
    settings.STORAGES = settings.STORAGES | {"archive": archive | {"OPTIONS": {"location": tmp_path}}}
    digest_before = get_digest(tenant)
    log_shipping.sync_archive(tenant.tenant.build_caller())
    tenant.graph.delete()
    assert log_shipping.recover_graph(tenant.caller).digest == digest_before


@pytest.mark.parametrize("index", [0, 1, -1])
def test_a_missing_segment_is_copied_again(tenant, index):
    list_segment_paths(tenant)[index].unlink()
    write_reports(tenant, 1)
    log_shipping.sync_archive(tenant.tenant.build_caller())
    assert log_shipping.verify_graph_and_archive(tenant.caller).difference is None


def test_the_directory_is_synced_after_a_segment_is_renamed(tenant, monkeypatch):
    write_reports(tenant, 1)
    original_fsync, fsync_calls = os.fsync, []

    def record_fsync(descriptor):
        fsync_calls.append((stat.S_ISDIR(os.fstat(descriptor).st_mode), len(list_segment_paths(tenant))))
        original_fsync(descriptor)

    count = len(list_segment_paths(tenant))
    monkeypatch.setattr(os, "fsync", record_fsync)
    log_shipping.ship_log(tenant.caller)
    assert fsync_calls == [(False, count), (True, count + 1)]


def test_checkpoints_and_unexpired_grants_verify_after_secret_key_rotation(tenant, settings):
    def list_published_ids():
        return [key["kid"] for key in assert_ok(httpx.get(f"{tenant.url}/.well-known/jwks.json"))["keys"]]

    signing_keys.activate_current_key()
    epoch = tenant.team.acquire_lease("s")
    approval_id = tenant.team.post_json("/proposals", id="1", subject="s", action={}, based_on=[])["approval"]
    assert_ok(tenant.admin_client.decide_approval(tenant.list_pending_approvals()[0]))
    grant = tenant.team.post_json(f"/approvals/{approval_id}/execute", id="1", epoch=epoch, action={})["grant"]
    settings.SECRET_KEY = "another secret"
    [old_id] = signing_keys.activate_current_key()
    log_shipping.ship_log(tenant.caller)

    assert log_shipping.verify_graph_and_archive(tenant.caller).difference is None
    delete_and_recover_graph(tenant)
    key = jwt.PyJWKClient(f"{tenant.url}/.well-known/jwks.json").get_signing_key_from_jwt(grant)
    expiry = jwt.decode(grant, key, algorithms=["EdDSA"], audience=tenant.tenant.slug)["exp"]
    assert SigningKey.objects.get(id=old_id).published_until.timestamp() >= expiry
    SigningKey.objects.filter(id=old_id).update(published_until=timezone.now() - timedelta(seconds=1))
    assert old_id not in list_published_ids()
    assert log_shipping.verify_graph_and_archive(tenant.caller).difference is None


def test_a_segment_that_is_signed_by_an_unknown_key_is_refused(tenant, settings):
    secret, settings.SECRET_KEY = settings.SECRET_KEY, "a stranger's secret"
    forged_segment = b"".join(log_transfer.export_log(tenant.tenant))
    settings.SECRET_KEY = secret
    (list_segment_paths(tenant)[0].parent / f"{1:012}-{tenant.seq:012}.jsonl").write_bytes(forged_segment)
    with pytest.raises(Exception, match="this server does not know"):
        log_shipping.verify_graph_and_archive(tenant.caller)


def test_versions_resolve_across_several_restores():
    first_restore, second_restore = (
        Restoration(seq=11, at=0, epoch_floor=10**12),
        Restoration(seq=21, at=0, epoch_floor=2 * 10**12),
    )
    head_after_first, head = Head(restorations=(first_restore,)), Head(restorations=(first_restore, second_restore))
    assert [head.get_read_seq(head.get_version(seq), 0) for seq in (10, 11, 20, 21, 30)] == [10, 11, 20, 21, 30]
    lost_versions = [15, head_after_first.get_version(25)]
    assert [head.get_surviving_seq(version) for version in lost_versions] == [10, 20]
    assert [head.get_read_seq(version, 0) for version in lost_versions] == [0, 0]
    assert head.get_read_seq(15, PLAIN_SEQ_DELAY_MS + 1) == 15
    assert Head(restorations=(second_restore,)).get_surviving_seq(head_after_first.get_version(12)) == 20


def test_a_decision_on_a_version_lost_in_a_restore_is_refused(tenant):
    tenant.team.send_claim("s", "p", "held back", hedged=True)
    log_shipping.ship_log(tenant.caller)
    write_reports(tenant, 5)
    [outdated_approval] = tenant.list_pending_approvals()
    delete_and_recover_graph(tenant)
    tenant.team.send_claim("s", "p", "unseen")
    write_reports(tenant, 5)
    assert parse_error(tenant.admin_client.decide_approval(outdated_approval)) == (409, "changed")
    assert tenant.submit_form("brief/take/", version=outdated_approval["version"]).status_code == 409
    assert_ok(tenant.admin_client.decide_approval(tenant.list_pending_approvals()[0]))
    assert tenant.submit_form("brief/take/", version=tenant.admin_client.get_json("/me")["version"]).status_code == 200
    policy = tenant.admin_client.get_json("/policy")
    assert_ok(tenant.admin_client.put("/policy", json={"toml": policy["toml"] + "\n", "version": policy["version"]}))
    assert_ok(
        tenant.admin_client.put(
            "/policy", json={"toml": policy["toml"], "version": tenant.admin_client.get_json("/policy")["version"]}
        )
    )


def test_notifications_and_statistics_resume_from_the_restore(tenant):
    write_reports(tenant, 5)
    fields = {"kind": "webhook", "address": "http://receiver.invalid", "graph": tenant.tenant.graph}
    target = Target.objects.create(tenant=tenant.tenant, seq=tenant.seq, **fields)
    assert log_statistics.get_current_statistics(tenant.caller.create_reader()).counts["written"] == 13
    delete_and_recover_graph(tenant)
    tenant.team.send_claim("s", "p", "held back", hedged=True)
    write_reports(tenant, 6)
    for _ in range(2):
        outbox.enqueue_notifications(tenant.tenant)
    assert [delivery.items for delivery in Delivery.objects.filter(target=target)] == [
        [tenant.list_pending_approvals()[0]["id"]]
    ]
    assert log_statistics.get_current_statistics(tenant.caller.create_reader()).counts["written"] == 15
    target.delete()


def test_an_event_consumer_detects_the_restore(tenant, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    write_reports(tenant, 3)
    with Cordon(tenant.url, tenant.team.token) as client:
        events = client.events(after=tenant.seq - 1)
        last_event = next(events)
        delete_and_recover_graph(tenant)
        write_reports(tenant, 6)
        with pytest.raises(Exception, match="restored or replaced"):
            next(events)
    assert tenant.admin_client.get_json("/events", cursor=last_event.seq)["items"][0]["kind"] == "log.restored"
    headers = {"Accept": "text/event-stream", "Last-Event-ID": str(last_event.seq)}
    with tenant.admin_client.stream("GET", "/events", headers=headers) as stream:
        lines = stream.iter_lines()
        event_id, data = next(lines).removeprefix("id: "), next(lines)
    assert "log.restored" in data
    assert tenant.admin_client.get_json("/events", cursor=event_id)["items"][0]["kind"] == "report.received"
    assert [event["seq"] for event in tenant.admin_client.list_items("/events", limit=2)] == list(
        range(1, tenant.seq + 1)
    )


def write_and_roll_back(tenant, write):
    """Call `write`, roll the graph back to its prior state and drop all connections. Return `write`'s result."""
    snapshot = restore_tenant(
        f"{tenant.tenant.slug}-snapshot", list(log_transfer.export_log(tenant.tenant)), complete=True
    )[1]
    result = write()
    connection.execute_command("RENAME", snapshot.graph, tenant.tenant.graph)
    connection.execute_command("CLIENT", "KILL", "TYPE", "normal")
    connection.execute_command("CLIENT", "KILL", "ID", connection.execute_command("CLIENT", "ID"), "SKIPME", "no")
    return result


def test_a_database_rolled_back_behind_its_archive_refuses_writes(tenant):
    def acquire_and_ship():
        epoch = tenant.team.acquire_lease("site")
        log_shipping.ship_log(tenant.caller)
        return epoch

    epoch = write_and_roll_back(tenant, acquire_and_ship)
    response = tenant.team.post("/leases", json={"subject": "site"})
    assert response.status_code == 503
    assert "has lost events" in response.text
    log_shipping.sync_archive(tenant.tenant.build_caller())
    assert tenant.list_leases("site") == [("a", epoch, "green")]
    assert tenant.team.acquire_lease("other") > epoch


def test_a_lost_write_that_was_never_archived_counts_as_a_restore(tenant):
    epoch = write_and_roll_back(tenant, lambda: tenant.team.acquire_lease("site"))
    assert tenant.team.acquire_lease("site") > epoch
    assert [event["kind"] for event in tenant.admin_client.list_items("/events")[-2:]] == [
        "log.restored",
        "lease.granted",
    ]


def test_a_file_restores_over_a_tenant_whose_only_newer_events_are_access_changes(tenant):
    exported_lines = list(log_transfer.export_log(tenant.tenant))
    members.grant_role(get_or_create_user("latecomer"), tenant.tenant, "viewer", "root")
    tenant.tenant.graph = restore_tenant(tenant.tenant.slug, exported_lines, complete=True)[1].graph
    tenant.caller = tenant.tenant.build_caller("chief", "admin")
    assert "Added latecomer as viewer." in tenant.get_page("audit/")
