"""How an action, its edits, its basis and its outcome are shown."""

import re

import pytest

from approvals.services.action_fields import compare_actions, list_action_fields
from tests.support.api_client import assert_ok
from tests.support.html_text import parse_row_titles, parse_text

SQL = "BEGIN;\n\tDELETE FROM orders WHERE year < 2020;\nCOMMIT;"


@pytest.fixture
def agent(open_tenant):
    return open_tenant.add_agent("dba")


def propose_action(tenant, agent, action, basis=()):
    fact_ids = [fact["id"] for fact in basis]
    result = agent.post_json("/proposals", id=str(tenant.seq), subject="db", action=action, based_on=fact_ids)
    return tenant.get_approval({"id": result["approval"]})


def get_item_text(tenant, approval):
    return parse_text(tenant.get_page(f"items/{approval['id']}/"))


def submit_decision(tenant, approval, **fields):
    path = f"approvals/{approval['id']}/decision/"
    return tenant.submit_form(path, decision="approve", version=approval["version"], **fields)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (SQL, SQL),
        (10, "10"),
        ("10", '"10"'),
        ("null", '"null"'),
        ("", '""'),
        ("rm -rf / ", '"rm -rf / "'),
        ("a\u202eb", '"a\\u202eb"'),
        ("a\r\nb", '"a\\r\\nb"'),
        (f"a --{' ' * 8}b", f'"a --{" " * 8}b"'),
        (["a", 1], '["a", 1]'),
        ({}, "{}"),
    ],
)
def test_a_field_is_plain_text_only_if_that_hides_nothing(value, expected):
    assert [field.text for field in list_action_fields({"x": value})] == [expected]


def test_nested_fields_have_distinct_labels():
    action = {"a": {"b": 1}, "a › b": 2, "steps": [{"run": "x"}], "c": {"1": 3}}
    assert [field.label for field in list_action_fields(action)] == ["a › b", '"a › b"', "steps › 1 › run", 'c › "1"']


def test_an_edit_is_compared_by_field_and_line():
    fields = compare_actions({"sql": "a\nb", "force": True}, {"sql": "a\nc", "limit": 5})
    assert dict(fields) == {
        "sql": [("same", "a"), ("removed", "b"), ("added", "c")],
        "force": [("removed", "true")],
        "limit": [("added", "5")],
    }


def test_submitting_unchanged_fields_is_not_an_edit(open_tenant, agent):
    action = {"sql": f"\n{SQL}\n", "id": "10", "ratio": 1.0, "nested": {"lines": "a\r\nb"}}
    approval = propose_action(open_tenant, agent, action)
    fields = {field.form_name: field.text.replace("\n", "\r\n") for field in list_action_fields(action)}
    submit_decision(open_tenant, approval, **fields)
    assert open_tenant.get_approval(approval)["status"] == "approved"
    assert open_tenant.get_approval(approval)["edited_by"] == []


def test_edited_fields_keep_their_types(open_tenant, agent):
    approval = propose_action(open_tenant, agent, {"sql": SQL, "options": {"limit": 10}, "keep": None})
    submit_decision(open_tenant, approval, **{'field:["sql"]': "1", 'field:["options", "limit"]': "5"})
    assert open_tenant.get_approval(approval)["action"] == {"sql": "1", "options": {"limit": 5}, "keep": None}
    assert "<del>10</del><ins>5</ins>" in open_tenant.get_page(f"items/{approval['id']}/")


@pytest.mark.parametrize(
    ("fields", "expected"),
    [({'field:["limit"]': "five"}, "not valid JSON"), ({'field:["limit"]': "5", "action": "{}"}, "Undo one")],
)
def test_an_ambiguous_edit_is_refused(open_tenant, agent, fields, expected):
    approval = propose_action(open_tenant, agent, {"limit": 10})
    assert expected in submit_decision(open_tenant, approval, **fields).text
    assert open_tenant.get_approval(approval)["status"] == "pending"


@pytest.mark.parametrize("is_approved", [False, True])
def test_a_replaced_basis_is_shown_as_it_was_when_it_failed(open_tenant, agent, is_approved):
    approval = propose_action(open_tenant, agent, {"sql": SQL}, [agent.send_claim("db", "backup", "fresh")])
    if is_approved:
        assert_ok(open_tenant.admin_client.decide_approval(approval))
    open_tenant.add_agent("monitor").send_claim("db", "backup", "FAILED")
    agent.send_claim("db", "backup", "fresh")
    assert "db, backup: fresh → FAILED. monitor reported the new value." in get_item_text(open_tenant, approval)


def test_a_retracted_basis_names_who_retracted_it_and_why(open_tenant, agent):
    basis = agent.send_claim("db", "backup", "fresh")
    approval = propose_action(open_tenant, agent, {"sql": SQL}, [basis])
    assert_ok(open_tenant.admin_client.retract_fact(basis))
    assert "fresh → unknown. chief retracted it: “A mistake.”" in get_item_text(open_tenant, approval)


def test_a_revoked_basis_names_the_source_for_each_fact(open_tenant, agent):
    monitor = open_tenant.add_agent("monitor")
    basis = [monitor.send_claim("db", "backup", "fresh"), monitor.send_claim("db", "load", "low")]
    approval = propose_action(open_tenant, agent, {"sql": SQL}, basis)
    open_tenant.revoke_source("monitor")
    assert get_item_text(open_tenant, approval).count("chief revoked the source monitor: “Compromised.”") == 2


def test_a_stale_basis_names_the_premise_that_changed(open_tenant, agent):
    premise = agent.send_claim("db", "backup", "fresh")
    restorable = agent.send_claim("db", "restorable", "yes", cites=[premise])
    approval = propose_action(open_tenant, agent, {}, [agent.send_claim("db", "risk", "low", cites=[restorable])])
    agent.send_claim("db", "backup", "FAILED")
    text = get_item_text(open_tenant, approval)
    assert "backup: fresh → FAILED. dba reported the new value. That made “db, risk: low” stale." in text


def execute_without_outcome(tenant, agent, count):
    approvals = [propose_action(tenant, agent, {"step": index}) for index in range(count)]
    epoch = agent.acquire_lease("db")
    for approval in approvals:
        assert_ok(tenant.admin_client.decide_approval(tenant.get_approval(approval)))
        agent.post_json(f"/approvals/{approval['id']}/execute", id="x", epoch=epoch, action=approval["action"])
    tenant.advance_clock(16)
    return approvals


def test_a_coordinator_who_records_the_last_unknown_outcome_resolves_the_alert(open_tenant, agent):
    first_approval, second_approval = execute_without_outcome(open_tenant, agent, 2)
    open_tenant.submit_form(f"approvals/{first_approval['id']}/outcome/", result="succeeded")
    assert open_tenant.list_alerts() == [("outcome_unknown", True)]
    open_tenant.submit_form(f"approvals/{second_approval['id']}/outcome/", result="failed")
    assert open_tenant.list_alerts() == []


def test_an_agents_late_outcome_changes_the_title_and_leaves_the_alert_to_a_person(open_tenant, agent):
    [approval] = execute_without_outcome(open_tenant, agent, 1)
    assert "nobody has said how it went" in open_tenant.get_page()
    agent.post_json(f"/approvals/{approval['id']}/outcome", result="succeeded")
    assert parse_row_titles(open_tenant.get_page()) == ["Urgent db An action succeeded, but that was reported late"]
    assert "nobody has said" not in open_tenant.get_page()


def test_an_alert_about_an_action_is_not_hidden_by_the_subjects_reports(open_tenant, agent):
    agent.send_report("db", [], note="A note.")
    execute_without_outcome(open_tenant, agent, 1)
    assert len(parse_row_titles(open_tenant.get_page())) == 2


def propose_with_effects(tenant, agent):
    basis_ids = [agent.send_claim("db", "locked", True)["id"]]
    claims = [{"predicate": "cleared", "value": 10}, {"predicate": "owner", "value": "dba"}]
    fields = {"action": {"limit": 10}, "based_on": basis_ids, "claims": claims, "retracts": basis_ids}
    return tenant.get_approval({"id": agent.post_json("/proposals", id="1", subject="db", **fields)["approval"]})


@pytest.mark.parametrize(
    ("fields", "expected_removals"),
    [
        (
            {'field:["limit"]': "5"},
            ["10", "Record cleared of db = 10", 'Record owner of db = "dba"', "Retract locked of db = true"],
        ),
        ({}, ["Record cleared of db = 10"]),
    ],
)
def test_the_preview_and_the_record_show_every_effect_that_an_edit_drops(open_tenant, agent, fields, expected_removals):
    approval, fields = propose_with_effects(open_tenant, agent), fields | {"claim_value:0": "5"}
    preview = open_tenant.submit_form(
        f"approvals/{approval['id']}/preview/", version=approval["version"], **fields
    ).text
    submit_decision(open_tenant, approval, **fields)
    for page in (preview, open_tenant.get_page(f"items/{approval['id']}/")):
        assert list(map(parse_text, re.findall("<del>(.*?)</del>", page))) == expected_removals
        assert "<ins>Record cleared of db = 5</ins>" in page


def test_a_failed_action_whose_claims_are_believed_stays_in_the_inbox(open_tenant, agent):
    approval = propose_with_effects(open_tenant, agent)
    assert_ok(open_tenant.admin_client.decide_approval(approval))
    agent.post_json(
        f"/approvals/{approval['id']}/execute", id="x", epoch=agent.acquire_lease("db"), action={"limit": 10}
    )
    open_tenant.advance_clock(16)
    open_tenant.submit_form(f"approvals/{approval['id']}/outcome/", result="failed", note="Nothing ran.")
    assert open_tenant.list_alerts() == [("action_failed", False)]
    assert "Open a claim to retract it: db, cleared = 10; db, owner = dba." in parse_text(open_tenant.get_page())
    assert "It failed: Nothing ran." in open_tenant.get_page("decisions/")


def test_the_revocation_preview_and_the_logs_name_each_action(open_tenant, agent):
    basis = [open_tenant.add_agent("monitor").send_claim("db", "backup", "fresh")]
    executed, pending = (propose_action(open_tenant, agent, {"step": step}, basis) for step in (1, 2))
    assert_ok(open_tenant.admin_client.decide_approval(executed))
    agent.post_json(f"/approvals/{executed['id']}/execute", id="x", epoch=agent.acquire_lease("db"), action={"step": 1})
    preview = parse_text(open_tenant.get_page("source/preview/", query={"name": "monitor"}))
    assert (
        'by dba: {"step": 1} executed 1 approval would be void, for good: Action on db by dba: {"step": 2}' in preview
    )
    open_tenant.revoke_source("monitor")
    assert f"/items/{pending['id']}/" in open_tenant.get_page("audit/", kind="source")
    assert 'Approved the action of dba on db ({"step": 1}).' in parse_text(open_tenant.get_page("activity/"))


def test_lookalike_letters_are_flagged():
    action = {"service": "p\u0430yments", "city": "Москва and Paris"}
    assert [field.has_mixed_alphabets for field in compare_actions(action, action)] == [True, False]
