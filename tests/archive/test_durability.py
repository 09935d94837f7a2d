"""Verifying the log, rebuilding the graph, archiving and restoring."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.conf import settings

from exercises import crash_drill, headless_run, runner
from exercises.catalogue import STORIES
from exercises.story import StoryOptions
from memory.accounts.models import Tenant
from memory.archive import log_format, log_shipping, log_transfer, segment_store
from memory.domain.errors import DomainError
from memory.services import beliefs, event_feed, graph_rebuild
from memory.storage import graph_pages, shadow_graph, write_lock
from memory.storage.engine import Graph
from tests.support.api_client import assert_ok, parse_error
from tests.support.instance import ROOT

FORMATS_DIRECTORY = ROOT / "tests" / "formats"


@pytest.fixture
def populated_tenant(make_tenant, monkeypatch):
    """A tenant with ten events, with limits lowered to give several archive segments and digest batches."""
    monkeypatch.setattr(segment_store, "BLOCK_SIZE", 4)
    monkeypatch.setattr(graph_pages, "MAX_PAGE_NODES", 16)
    tenant = make_tenant("open", live=True)
    tenant.team, tenant.graph = tenant.add_agent("a"), Graph(tenant.tenant.graph)
    for index in range(8):
        tenant.team.send_claim(f"s{index % 3}", "p", index, id=str(index), note=f"Note {index}")
        log_shipping.ship_log(tenant.caller)
    return tenant


def get_digest(tenant):
    return tenant.admin_client.get_json("/digest")["digest"]


def list_segment_paths(tenant):
    return sorted((settings.DATA_DIR / "archive" / tenant.tenant.graph).glob("*.jsonl"))


@pytest.mark.parametrize(
    ("edit", "expected_difference"),
    [
        ("MATCH (f:Fact {n: 2}) SET f.standing = 'revoked'", "Fact. The first is from event 4."),
        ("MATCH (:Fact {n: 1})-[r:ABOUT]->() DELETE r", "ABOUT"),
        ("CREATE (:Stranger)", "that Cordon did not make"),
        ("MATCH (f:Fact {n: 8}) CREATE (g:Fact) SET g = properties(f)", "Fact. The first is from event 10."),
    ],
)
def test_a_manual_graph_edit_changes_the_digest_and_a_rebuild_repairs_it(populated_tenant, edit, expected_difference):
    digest_before = get_digest(populated_tenant)
    populated_tenant.graph.write(edit)
    assert get_digest(populated_tenant) != digest_before
    assert expected_difference in log_shipping.verify_graph_and_archive(populated_tenant.caller).difference
    assert graph_rebuild.rebuild_graph(populated_tenant.caller).digest == get_digest(populated_tenant) == digest_before


@pytest.mark.parametrize(
    "edit",
    [
        "SET e.body = replace(e.body, '\"s2\"', '\"s9\"')",
        """SET e.texts = ['9', '"Note 2"']""",
        """SET e.texts = [e.texts[0], '"[redacted 00000000]"'], e.salts = [e.salts[0], '-']""",
        "DELETE e",
    ],
)
def test_an_altered_event_is_reported_and_repaired_from_the_archive(populated_tenant, edit):
    digest_before = get_digest(populated_tenant)
    populated_tenant.graph.write(f"MATCH (e:Event {{seq: 5}}) {edit}")
    for operation in (log_shipping.verify_graph_and_archive, graph_rebuild.rebuild_graph):
        with pytest.raises(DomainError, match="Event 5 "):
            operation(populated_tenant.caller)
    log_shipping.rebuild_from_archive(populated_tenant.caller)
    assert get_digest(populated_tenant) == digest_before


def test_no_concurrent_write_is_lost_during_rebuilds(populated_tenant, monkeypatch):
    monkeypatch.setattr(graph_pages, "MAX_PAGE_NODES", 200)

    def write_claims(index):
        return [populated_tenant.team.send_claim(f"t{index}", "p", value)["id"] for value in range(60)]

    with ThreadPoolExecutor(4) as executor:
        writers = [executor.submit(write_claims, index) for index in range(4)]
        rebuild_count = 0
        while not all(writer.done() for writer in writers) or rebuild_count < 2:
            assert graph_rebuild.rebuild_graph(populated_tenant.caller).difference is None
            rebuild_count += 1
    assert {fact["id"] for fact in populated_tenant.admin_client.list_items("/facts")[8:]} == {
        item_id for writer in writers for item_id in writer.result()
    }


def test_a_rebuild_does_not_swap_graphs_after_its_write_lock_expires(populated_tenant, monkeypatch):
    monkeypatch.setattr(shadow_graph, "EXCLUSIVE_LOCK_MS", 300)
    original_swap = shadow_graph.ShadowGraph.replace_original

    def swap_after_write(self, until):
        populated_tenant.team.send_claim("s", "meanwhile", 1)
        original_swap(self, until)

    monkeypatch.setattr(shadow_graph.ShadowGraph, "replace_original", swap_after_write)
    with pytest.raises(DomainError, match="write lock expired"):
        graph_rebuild.rebuild_graph(populated_tenant.caller)
    assert populated_tenant.get_belief_values("s", "meanwhile") == [1]


@pytest.mark.parametrize("corruption", ["edit", "gap", "reorder", "cut line", "cut file"])
def test_archive_corruption_is_detected(populated_tenant, corruption):
    assert log_shipping.verify_graph_and_archive(populated_tenant.caller).difference is None
    _, middle_segment, *_, last_segment = list_segment_paths(populated_tenant)
    lines = middle_segment.read_text().splitlines(keepends=True)
    match corruption:
        case "edit":
            middle_segment.write_text("".join(lines).replace("Note 3", "Note 9"))
        case "reorder":
            middle_segment.write_text("".join([lines[1], lines[0], *lines[2:]]))
        case "cut line":
            middle_segment.write_text("".join(lines[:-2]))
        case _:
            (middle_segment if corruption == "gap" else last_segment).unlink()
    with pytest.raises(DomainError, match=r"altered|lost event|out of order|truncated"):
        log_shipping.verify_graph_and_archive(populated_tenant.caller)


def test_losing_unarchived_events_reuses_no_epoch_and_voids_approvals(populated_tenant):
    epoch = populated_tenant.team.acquire_lease("site")
    approval_ids = [
        populated_tenant.team.post_json("/proposals", id=item_id, subject="site", action={}, based_on=[])["approval"]
        for item_id in "ab"
    ]
    assert_ok(populated_tenant.admin_client.decide_approval(populated_tenant.list_pending_approvals()[0]))
    log_shipping.ship_log(populated_tenant.caller)
    assert_ok(populated_tenant.admin_client.decide_approval(populated_tenant.list_pending_approvals()[0]))
    execution = {"id": "x", "epoch": epoch, "action": {}}
    for approval_id in approval_ids:
        populated_tenant.team.post_json(f"/approvals/{approval_id}/execute", **execution)
    lost_epoch = populated_tenant.team.acquire_lease("other")

    populated_tenant.graph.delete()
    assert parse_error(populated_tenant.team.post("/leases", json={"subject": "other"})) == (503, "unavailable")
    log_shipping.sync_archive(populated_tenant.tenant.build_caller())
    assert [
        parse_error(populated_tenant.team.post(f"/approvals/{approval_id}/execute", json=execution))[1]
        for approval_id in approval_ids
    ] == ["void"] * 2
    assert populated_tenant.team.acquire_lease("other") > (time.time() - 60) * 1000 > lost_epoch
    assert "log.restored" in [event["kind"] for event in populated_tenant.admin_client.list_items("/events")]
    assert populated_tenant.team.send_report("s0", {"p": 0}, id="0", note="Note 0")["duplicate"]
    log_shipping.ship_log(populated_tenant.caller)
    assert log_shipping.verify_graph_and_archive(populated_tenant.caller).difference is None


def test_recovery_replaces_an_empty_graph_created_by_a_write_after_data_loss(populated_tenant):
    populated_tenant.graph.delete()
    write_lock.release_lock(populated_tenant.graph, ticket=1)
    assert populated_tenant.graph.exists()
    log_shipping.sync_archive(populated_tenant.tenant.build_caller())
    assert len(populated_tenant.team.list_items("/facts")) == 8


def restore_tenant(slug, lines, complete=False):
    """Restore the log `lines` as the tenant `slug`, and return the result and a caller for that tenant."""
    result = log_transfer.restore_tenant(slug, log_format.LogFile("log", lines), complete=complete)
    return result, Tenant.objects.get(slug=slug).build_caller()


def test_an_export_and_the_archive_segments_restore_to_the_same_digest(populated_tenant):
    exported_lines, slug = list(log_transfer.export_log(populated_tenant.tenant)), populated_tenant.tenant.slug
    segment_lines = [
        line
        for path in [list_segment_paths(populated_tenant)[0], *list_segment_paths(populated_tenant)]
        for line in path.read_bytes().splitlines()
    ]
    assert event_feed.compute_digest(
        restore_tenant(f"{slug}-a", exported_lines, complete=True)[1]
    ).digest == get_digest(populated_tenant)
    result, caller = restore_tenant(f"{slug}-b", segment_lines)
    assert result.digest == get_digest(populated_tenant)
    assert caller.create_reader().seq == populated_tenant.seq + 1

    populated_tenant.team.send_claim("s", "newer", 1)
    for target_slug, lines, expected_error in [
        (slug, exported_lines, "holds events"),
        ("c", exported_lines[:-1], "truncated"),
        ("c", [b"{"], "line 1"),
    ]:
        with pytest.raises(DomainError, match=expected_error):
            restore_tenant(target_slug, lines)
    assert populated_tenant.get_belief_values("s", "newer") == [1]
    assert not Tenant.objects.filter(slug="c").exists()


@pytest.mark.parametrize("log_path", sorted(FORMATS_DIRECTORY.glob("*.jsonl")), ids=lambda path: path.stem)
def test_a_log_of_every_format_restores_to_the_same_beliefs(server_url, log_path):
    _, caller = restore_tenant(log_path.stem, log_path.read_bytes().splitlines())
    restored_beliefs = beliefs.list_beliefs(caller, beliefs.BeliefQuery(limit=1000)).items
    assert [
        [belief.subject, belief.predicate, belief.value, belief.stale, belief.fact] for belief in restored_beliefs
    ] == json.loads(log_path.with_suffix(".json").read_text())


def test_the_crash_test_recovers_an_exercise_and_refuses_a_live_tenant(populated_tenant):
    with pytest.raises(DomainError, match="live tenant"):
        crash_drill.run_crash_drill(populated_tenant.caller)
    with headless_run.open_temporary_run(STORIES["earthquake"], StoryOptions()) as control:
        for _ in range(4):
            runner.play_step(control)
        result = crash_drill.run_crash_drill(control)
        assert result.digest_before == result.digest_after
        assert [answer.duplicate for _, answer in result.resends] == [True] * 8
