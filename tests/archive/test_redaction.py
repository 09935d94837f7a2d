"""Redaction of text from the graph, the log and the archive, including under concurrency and failures."""

import json
import re

import pytest
from django.conf import settings

from memory.archive import log_shipping, log_transfer
from memory.domain.errors import DomainError, TooManyRequestsError
from memory.domain.values import REDACTED_PATTERN
from memory.services import graph_rebuild
from memory.services.redactor import Redactor
from memory.storage import connection, shadow_graph
from memory.storage.engine import Graph
from memory.storage.stale_graphs import rename_stale_graph
from tests.archive.test_durability import (
    get_digest,
    list_segment_paths,
    populated_tenant,  # noqa: F401
    restore_tenant,
)
from tests.support.api_client import assert_ok, parse_error
from tests.support.imports import import_file

pytestmark = pytest.mark.usefixtures("server_url")


@pytest.fixture
def tenant(populated_tenant):  # noqa: F811
    return populated_tenant


def redact_text(tenant, text, **fields):
    return tenant.admin_client.post_json("/redactions", text=text, reason="Private.", **fields)


def mask_placeholders(value):
    return json.loads(REDACTED_PATTERN.sub("#", json.dumps(value)))


def read_archive(tenant):
    return b"".join(path.read_bytes() for path in list_segment_paths(tenant))


@pytest.mark.parametrize(
    ("text", "value", "expected"),
    [
        ("Ana", "The manager uses Grafana.", "The manager uses Grafana."),
        ("Ana", "ANA's car, ana_b and Anais", "#'s car, #_b and Anais"),
        ("Zoë  Quill", "Met Zoe\u0308\nQUILL today", "Met # today"),
        ("Jose", "Jose\u0301", "Jose\u0301"),
        ("Strauß", "Herr STRAUSS", "Herr #"),
        ("राम", "रामायण और राम", "रामायण और #"),
        ("田中", "田中さんが来た", "#さんが来た"),
        ("Ana", "顧客Anaです", "顧客#です"),
        ("+358 40", "tel+358 40 or +358 401", "tel# or +358 401"),
        ("O’Brien-Li", "O'Brien–Li", "#"),
        ("٠٥٠١٢٣٤", ["٠٥٠١٢٣٤", 501234], ["#", 501234]),
        ("1" * 400 + ".0", 1, 1),
        ("a.c", "abc a.c", "abc #"),
        ("555", [555, 555.0, 15550, 1.555, "no. 555"], ["#", "#", 15550, 1.555, "no. #"]),
        ("true", {"true": True, "none": None}, {"#": True, "none": None}),
        ("redacted", "[redacted 0123abcd] redacted", "# #"),
    ],
)
def test_only_whole_words_are_replaced(text, value, expected):
    assert mask_placeholders(Redactor(text, whole_words=True).redact_value(value)) == expected


def test_a_dry_run_previews_each_text_and_counts_matches_inside_words(tenant):
    tenant.team.send_report("s", {"owner": "Ana Ruiz", "tool": "Grafana"}, note="x" * 1000 + " Ask ana.")
    seq, preview = tenant.seq, redact_text(tenant, "Ana", dry_run=True)
    assert preview["count"] == 2
    assert preview["inside_words"] == 1
    assert tenant.seq == seq
    assert [(text["before"][-8:], mask_placeholders(text["after"])[-6:]) for text in preview["texts"]] == [
        ("Ana Ruiz", "# Ruiz"),
        ("Ask ana.", "Ask #."),
    ]
    assert redact_text(tenant, "Ana", whole_words=False)["texts"] == []
    assert mask_placeholders(tenant.get_belief_values("s", "tool")) == ["Graf#"]


def test_the_page_removes_only_the_text_that_it_previewed(tenant):
    tenant.team.send_report("s", {"first": "Ana", "second": "Bea"})
    page = tenant.submit_form("settings/redact/", text="Ana", reason="Private.", dry_run="true").text
    previewed = re.search(r'name="previewed" value="([^"]+)"', page)[1]
    assert (
        "would be removed" in tenant.submit_form("settings/redact/", text="Bea", reason="P.", previewed=previewed).text
    )
    assert "Removed from 1" in tenant.submit_form("settings/redact/", text="Ana", reason="P.", previewed=previewed).text
    assert mask_placeholders(
        [belief["value"] for belief in tenant.admin_client.list_items("/beliefs", subject="s")]
    ) == [
        "#",
        "Bea",
    ]


def test_the_page_previews_again_if_a_new_text_matches_after_the_preview(tenant):
    tenant.team.send_claim("s", "street", "Rose Hill")
    fields = {"text": "Rose", "reason": "Private.", "previewed": "True Rose"}
    fields["fingerprint"] = redact_text(tenant, "Rose", dry_run=True)["fingerprint"]
    tenant.team.send_claim("s", "water", "It rose 2 m")
    page = tenant.submit_form("settings/redact/", **fields).text
    assert "Nothing was removed" in page
    assert "It rose 2 m" in page
    assert tenant.get_belief_values("s", "street") == ["Rose Hill"]


def test_an_executed_action_keeps_its_other_fields_and_an_unexecuted_one_is_voided(tenant):
    epoch, refund = tenant.team.acquire_lease("order"), {"customer": "Ana Ruiz", "amount": 120}
    proposals = {
        "executed": {"action": refund},
        "approved": {"action": refund},
        "pending": {"action": refund},
        "claim": {"action": {}, "claims": [{"predicate": "refunded", "value": "Ana Ruiz"}]},
        "unrelated": {"action": {"amount": 5}},
    }
    approval_ids = {
        name: tenant.team.post_json("/proposals", id=name, subject="order", based_on=[], **fields)["approval"]
        for name, fields in proposals.items()
    }
    for name in ("executed", "approved"):
        assert_ok(tenant.admin_client.decide_approval(tenant.get_approval({"id": approval_ids[name]})))
    tenant.team.post_json(f"/approvals/{approval_ids['executed']}/execute", id="1", epoch=epoch, action=refund)
    redact_text(tenant, "Ana Ruiz")
    approvals = {name: tenant.get_approval({"id": approval_id}) for name, approval_id in approval_ids.items()}
    assert [approval["status"] for approval in approvals.values()] == ["executed", "void", "void", "void", "pending"]
    assert mask_placeholders(approvals["executed"]["action"]) == {"customer": "#", "amount": 120}
    assert parse_error(tenant.admin_client.decide_approval(approvals["pending"])) == (409, "closed")

    for name, code in (("executed", "used"), ("approved", "void")):
        retry = tenant.team.post(
            f"/approvals/{approval_ids[name]}/execute", json={"id": "1", "epoch": epoch, "action": refund}
        )
        assert parse_error(retry) == (409, code)
        assert tenant.team.post_json("/proposals", id=name, subject="order", based_on=[], action=refund)["duplicate"]
    assert "Ruiz" not in json.dumps(tenant.admin_client.list_items("/events"))


def test_a_redacted_name_is_removed_everywhere_and_the_hash_chain_verifies(tenant):
    name = "Zoë Quillfeather"
    report_fields = {"id": "late", "note": f"Found {name.upper()} alive."}
    first_fact = tenant.team.send_claim("site", "victim", name, **report_fields)
    tenant.team.send_claim("site", "kin", {"of": [name]}, cites=[first_fact])
    tenant.team.send_claim("site", "victim", name)
    tenant.team.send_claim("site", "count", 2)
    tenant.ask_assistant("What about site?")
    log_shipping.ship_log(tenant.caller)
    assert redact_text(tenant, "quillfeather", dry_run=True)["count"] == 5
    assert tenant.get_belief_values("site", "victim") == [name]
    assert [redact_text(tenant, text)["count"] for text in ("quillfeather", "zoë")] == [5, 5]

    assert tenant.team.send_report("site", {"victim": name}, **report_fields)["duplicate"]
    assert tenant.get_statuses(first_fact) == ["active"]
    assert tenant.get_belief_values("site", "count") == [2]
    responses = [
        tenant.get_all_pages(first_fact, "site", "a"),
        json.dumps(tenant.admin_client.list_items("/events")),
        tenant.get_page("board.csv"),
    ]
    assert (
        tenant.admin_client.list_items("/facts", q="Quillfeather")
        == tenant.admin_client.list_items("/notes", q="Quillfeather")
        == []
    )
    stored_paths = [
        *list_segment_paths(tenant),
        *(settings.DATA_DIR / "graph").rglob("*.*"),
        *(settings.DATA_DIR / "logs").iterdir(),
    ]
    file_contents = [path.read_bytes() for path in stored_paths if path.is_file()]
    all_content = b"".join([*map(str.encode, responses), *log_transfer.export_log(tenant.tenant), *file_contents])
    assert b"quillfeather" not in all_content.lower()
    assert b"[redacted " in all_content
    assert tenant.get_page("audit/", kind="log").count("Redacted 5 texts.") == 2
    assert "Zoë".encode() not in read_archive(tenant)
    assert log_shipping.verify_graph_and_archive(tenant.caller).difference is None
    assert restore_tenant(f"{tenant.tenant.slug}-r", list(log_transfer.export_log(tenant.tenant)))[
        0
    ].digest == get_digest(tenant)


def test_tampering_with_a_redacted_text_is_detected(tenant):
    seq = tenant.team.send_report("s", {"refund": "Ana gets 120"})["seq"]
    redact_text(tenant, "Ana")
    tenant.graph.write(
        "MATCH (e:Event {seq: $seq}) SET e.texts = [replace(e.texts[0], 's 120', 's 999')]", {"seq": seq}
    )
    with pytest.raises(DomainError, match=f"Event {seq} has a text that differs from its redaction's replacement"):
        log_shipping.verify_graph_and_archive(tenant.caller)
    log_shipping.rebuild_from_archive(tenant.caller)
    assert mask_placeholders(tenant.get_belief_values("s", "refund")) == ["# gets 120"]


@pytest.mark.parametrize(
    "read_log", [graph_rebuild.rebuild_graph, graph_rebuild.verify_graph, log_shipping.rebuild_from_archive]
)
@pytest.mark.parametrize("is_before_first_read", [True, False])
def test_a_redaction_during_a_replay_is_not_reported_as_tampering(tenant, monkeypatch, read_log, is_before_first_read):
    original_replay = shadow_graph.ShadowGraph.replay

    def replay_with_redaction(self, log):
        monkeypatch.setattr(shadow_graph.ShadowGraph, "replay", original_replay)
        log = log if is_before_first_read else list(log)
        redact_text(tenant, "Note 3")
        original_replay(self, log)

    monkeypatch.setattr(shadow_graph.ShadowGraph, "replay", replay_with_redaction)
    with pytest.raises(TooManyRequestsError, match="try again"):
        read_log(tenant.caller)
    assert tenant.admin_client.list_items("/notes", q="Note 3") == []


@pytest.mark.parametrize("successful_write_count", range(5))
def test_losing_the_database_at_any_write_of_a_redaction_leaves_a_usable_archive(
    tenant, monkeypatch, successful_write_count
):
    for value in ("Quillfeather", 1, 2, "Ms Quillfeather"):
        tenant.team.send_claim("site", "victim", value, note="Quillfeather")
    original_write, remaining_writes = log_shipping.SegmentStore._write_segment, iter(range(successful_write_count))

    def write_or_fail(self, first_seq, last_seq):
        if next(remaining_writes, None) is None:
            raise connection.GraphMissingError
        original_write(self, first_seq, last_seq)

    monkeypatch.setattr(log_shipping.SegmentStore, "_write_segment", write_or_fail)
    tenant.admin_client.post("/redactions", json={"text": "Quillfeather", "reason": "Private."})
    monkeypatch.setattr(log_shipping.SegmentStore, "_write_segment", original_write)
    tenant.graph.delete()
    log_shipping.recover_graph(tenant.caller)
    log_shipping.ship_log(tenant.caller)
    assert log_shipping.verify_graph_and_archive(tenant.caller).difference is None
    events = tenant.admin_client.list_items("/events")
    if any(event["kind"] == "log.redacted" for event in events):
        assert b"Quillfeather" not in json.dumps(events).encode() + read_archive(tenant)
    else:
        assert successful_write_count < 3
        assert b"[redacted" not in read_archive(tenant)


def test_a_redaction_deletes_the_stale_graph_and_archive_of_an_earlier_restore(tenant):
    exported_lines, old_graph = list(log_transfer.export_log(tenant.tenant)), tenant.tenant.graph
    rename_stale_graph(tenant.caller.graph)
    tenant.tenant.graph = restore_tenant(tenant.tenant.slug, exported_lines)[1].graph
    tenant.caller = tenant.tenant.build_caller("chief", "admin")
    previews = [tenant.submit_form("settings/redact/", text=text, reason="P.").text for text in ("Note 3", "absent")]
    assert ["2 earlier copies" in page for page in previews] == [True, False]
    tenant.submit_form("settings/redact/", text="Note 3", reason="Private.", previewed="True Note 3")
    assert not Graph(f"behind:{{{old_graph}}}").exists()
    assert log_shipping.SegmentStore(old_graph).list_segments() == []


def test_no_id_or_digest_in_the_log_depends_on_a_value(make_tenant, settings):
    def list_identifiers(name):
        tenant = make_tenant("open")
        agent, _ = tenant.add_agent("first"), tenant.add_agent("second")
        agent.send_claim("s", "victim", name, id="1", epoch=agent.acquire_lease("s"))
        offer = agent.post_json("/handovers", subject="s", epoch=1, to="second")
        payload = {"id": "2", "subject": "s", "text": f"Found {name}."}
        observation = agent.post_json("/observations", **payload)
        assert agent.post_json("/observations", **payload | {"text": "Another."})["id"] != observation["id"]
        import_file(tenant, f"id,victim\nrow,{name}\n".encode())
        row_id = tenant.admin_client.list_items("/facts")[-1]["report"]
        redact_text(tenant, name)
        settings.SECRET_KEY += " changed"
        assert agent.post_json("/observations", **payload)["id"] == observation["id"]
        import_file(tenant, f"id,victim\nrow,{name}\n".encode())
        assert name not in json.dumps(tenant.admin_client.list_items("/events"))
        return offer["packet"]["digest"], observation["id"], row_id

    assert list_identifiers("Ana") == list_identifiers("Bea")
