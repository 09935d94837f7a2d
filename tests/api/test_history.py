"""Bitemporal queries of past state, and explanations of facts."""

import pytest

from memory.services.tenants import read_built_in_policy
from tests.support.api_client import assert_ok, parse_error


def test_valid_at_excludes_later_observations(open_tenant):
    agent = open_tenant.add_agent("a")
    for month, predicate in [(6, "p"), (1, "p"), (3, "q")]:
        agent.send_claim("s", predicate, month, observed_at=f"2026-0{month}-15T00:00:00Z")
    assert [belief["value"] for belief in agent.list_items("/beliefs", valid_at="2026-02-15T00:00:00Z")] == [1]


def test_valid_time_and_transaction_time_combine(open_tenant):
    agent = open_tenant.add_agent("a")
    agent.send_claim("s", "p", "early")
    open_tenant.advance_clock(60)
    seq = agent.send_report("s", {"p": "late news"}, observed_at=open_tenant.format_time(-30))["seq"]
    open_tenant.advance_clock(60)
    open_tenant.revoke_source("a")
    past_time = open_tenant.format_time(-80)
    assert open_tenant.get_belief_values("s", "p", known_at=past_time) == ["early"]
    assert open_tenant.get_belief_values("s", "p", valid_at=past_time) == []
    assert open_tenant.get_belief_values("s", "p", valid_at=past_time, at_seq=seq) == ["late news"]
    assert open_tenant.get_belief_values("s", "p", valid_at=open_tenant.format_time(-100), at_seq=seq) == ["early"]
    assert (
        open_tenant.get_belief_values("s", "p", at_seq=0)
        == open_tenant.get_belief_values("s", "p", known_at=open_tenant.format_time(-999))
        == []
    )


def test_known_at_finds_its_event_in_a_long_log(open_tenant):
    agent = open_tenant.add_agent("a")
    for minute in range(60):
        agent.send_claim("s", "p", minute)
        open_tenant.advance_clock(1, run_sweep=False)
    assert [
        open_tenant.get_belief_values("s", "p", known_at=open_tenant.format_time(index - 60))[0] for index in range(60)
    ] == list(range(60))
    assert [
        open_tenant.get_belief_values("s", "p", valid_at=open_tenant.format_time(index - 59.5))[0]
        for index in range(60)
    ] == list(range(60))
    unescaped_response = agent.get(f"/beliefs?known_at={open_tenant.format_time(-10)}")
    assert assert_ok(unescaped_response)["items"][0]["value"] == 50


def test_a_past_query_uses_the_policy_in_force_at_that_time(rescue_tenant):
    seq = rescue_tenant.admin_client.send_report("C-5", {"live_victims": 1}, note="Heard.")["seq"]
    earlier_result = rescue_tenant.admin_client.list_items("/beliefs")
    assert_ok(
        rescue_tenant.admin_client.put(
            "/policy", json={"toml": read_built_in_policy("rescue").replace("calm = [0]", "calm = [0, 1]")}
        )
    )
    assert (
        rescue_tenant.admin_client.list_items("/beliefs", at_seq=seq)
        == earlier_result
        != rescue_tenant.admin_client.list_items("/beliefs")
    )


@pytest.mark.parametrize(
    "query",
    ["at_seq=99", "at_seq=1&known_at=2026-01-01T00:00:00Z", "valid_at=yesterday", "known_at=2026-01-01T00:00:00"],
)
def test_an_invalid_time_query_is_refused(open_tenant, query):
    assert parse_error(open_tenant.admin_client.get(f"/beliefs?{query}")) == (422, "invalid")


def test_in_transit_reports_are_listed_for_a_past_time(rescue_tenant):
    team = rescue_tenant.add_agent("t")
    rescue_tenant.advance_clock(300)
    team.send_report("C-5", {"live_victims": 2}, observed_at=rescue_tenant.format_time(-220))
    team.send_report("C-6", [], note="Gas.", observed_at=rescue_tenant.format_time(-10))
    team.send_report("C-7", {"missing": 1})

    def list_in_transit(minutes, **query):
        reports = team.list_items("/in-transit", known_at=rescue_tenant.format_time(minutes), **query)
        return [(report["subject"], report["delay_seconds"] / 60) for report in reports]

    assert list_in_transit(-221) == []
    assert list_in_transit(-90) == [("C-5", 220)]
    assert list_in_transit(0) == []
    assert len(list_in_transit(-5)) == 2
    assert list_in_transit(-5, subject="C-6") == [("C-6", 10)]


def test_lists_support_reverse_order_and_small_pages(open_tenant):
    agent = open_tenant.add_agent("a")
    reports = [
        {
            "id": str(index),
            "subject": "rare" if index % 50 == 0 else "s",
            "note": "n",
            "claims": [{"predicate": "p", "value": index}],
        }
        for index in range(300)
    ]
    agent.post_json("/reports/batch", reports=reports)
    for path in ("/facts", "/notes"):
        for query, expected_count in [({}, 300), ({"subject": "rare"}, 6), ({"q": "rare"}, 6)]:
            all_items = agent.list_items(path, **query)
            assert len(all_items) == expected_count
            assert agent.list_items(path, limit=3 if query else 70, **query) == all_items
            assert agent.list_items(path, limit=3 if query else 70, newest_first=True, **query) == all_items[::-1]


def test_why_names_the_source_the_basis_and_what_was_replaced(open_tenant):
    agent = open_tenant.add_agent("a")
    open_tenant.set_trust("runbook")
    old_fact = agent.send_claim("api", "cause", "pool")
    deploy_fact = agent.send_claim("api", "deployed", "v2")
    suspect_fact = agent.send_claim("api", "suspect", "v2", cites=[deploy_fact])
    new_fact = agent.send_claim("api", "cause", "deploy", source="runbook", cites=[suspect_fact])
    explanation = agent.get_json(f"/facts/{new_fact['id']}/why")
    assert explanation["source"] == "runbook"
    assert explanation["replaced"]["id"] == old_fact["id"]
    assert [fact["id"] for fact in explanation["cites"]] == [suspect_fact["id"], deploy_fact["id"]]
    assert explanation["account"].splitlines() == [
        "a reported, from runbook, at 08:00 UTC on 15 Jan 2027: cause of api = “deploy”.",
        "It rests on suspect of api = “v2”, from a, which is believed.",
        "It rests on 1 more, directly or not.",
        "It replaced “pool”, from a.",
        "It is believed.",
    ]
    derived_fact = agent.send_claim("api", "fix", "roll back", cites=[new_fact])
    open_tenant.revoke_source("runbook")
    assert (
        "chief revoked runbook at 08:00: “Compromised.”"
        in agent.get_json(f"/facts/{derived_fact['id']}/why")["account"]
    )


def test_why_traces_a_fenced_report_through_each_epoch_to_the_current_holder(rescue_tenant):
    silent_team, relief_team, night_team = (rescue_tenant.add_agent(name) for name in ("XSA11", "XCF10", "XNA12"))
    silent_team.acquire_lease("C-5")
    rescue_tenant.advance_clock(140)
    assert_ok(
        rescue_tenant.admin_client.decide_approval(
            rescue_tenant.list_pending_approvals()[0], assign_to="XCF10", reason="No answer."
        )
    )
    relief_team.send_report("C-5", {"live_victims": 0, "status": "closed"}, epoch=2)
    night_team.acquire_lease("C-5", reopen=True)
    late_fact = silent_team.send_claim("C-5", "live_victims", 2, epoch=1, observed_at=rescue_tenant.format_time(-130))
    assert_ok(
        rescue_tenant.admin_client.decide_approval(
            rescue_tenant.list_pending_approvals()[0], reason="They had voice contact."
        )
    )
    explanation = silent_team.get_json(f"/facts/{late_fact['id']}/why")
    assert [(lease["holder"], lease["epoch"], lease["ending"]) for lease in explanation["leases"]] == [
        ("XSA11", 1, "reassigned"),
        ("XCF10", 2, "finished"),
        ("XNA12", 3, None),
    ]
    assert explanation["account"].splitlines()[1:] == [
        "It had been observed 2 h 10 min earlier, at 08:10.",
        "It was not believed on arrival: XSA11 was no longer in charge.",
        "XSA11 took charge at 08:00 (epoch 1), and was relieved by chief at 10:20: “No answer.”",
        "XCF10 took charge at 10:20 (epoch 2), and finished the work at 10:20.",
        "XNA12 took charge at 10:20 (epoch 3), and still has it.",
        "chief promoted it at 10:20: “They had voice contact.”",
        "It replaced 0, from XCF10.",
        "It is believed.",
    ]


def test_a_dossier_at_a_past_seq_matches_the_one_read_at_that_seq(make_tenant):
    tenant = make_tenant("compliance")
    agent = tenant.add_agent("a", "auditor")
    agent.send_claim("gate", "status", "open", epoch=agent.acquire_lease("gate"), note="Looking.")
    agent.send_claim("law", "governs", "gate")
    seq, earlier_result = tenant.seq, agent.get_json("/dossier", subject="gate")
    assert [fact["subject"] for fact in earlier_result["linked_from"]] == ["law"]
    assert earlier_result["leases"][0]["holder"] == "a"
    tenant.advance_clock(1)
    agent.send_claim("gate", "status", "closed", epoch=1, observed_at=tenant.format_time(-1))
    past_dossier = agent.get_json("/dossier", subject="gate", at_seq=seq)
    for key in ("beliefs", "facts", "notes", "linked_from", "tenures"):
        assert past_dossier[key] == earlier_result[key]
    assert past_dossier["leases"] is None
    assert len(past_dossier["in_transit"]["items"]) == 1
    assert parse_error(agent.get("/dossier?subject=nothing")) == (404, "not_found")
