"""Report deduplication, claim admission and supersession."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.api_client import get_status_and_reason, parse_error


def test_a_resend_returns_the_original_response_and_changes_nothing(open_tenant):
    agent = open_tenant.add_agent("a")
    original_result = agent.send_report("plan", {"tier": "free"}, id="1")
    agent.send_report("plan", {"tier": "pro"}, id="2")
    seq = open_tenant.seq
    assert agent.send_report("plan", {"tier": "free"}, id="1") == original_result | {"duplicate": True}
    assert open_tenant.seq == seq
    assert open_tenant.get_belief_values("plan", "tier") == ["pro"]


def test_an_id_used_again_for_other_content_is_a_new_report(open_tenant):
    agent = open_tenant.add_agent("a")
    results = [agent.send_report("s", {"p": value}, id="1") for value in (1, 2, 3, 2)]
    flags = [(result["duplicate"], result["id_reused"]) for result in results]
    assert flags == [(False, False), (False, True), (False, True), (True, True)]
    assert len({result["facts"][0]["id"] for result in results}) == 3


def test_report_ids_are_scoped_to_the_writer_and_give_the_same_fact_ids_in_any_tenant(make_tenant):
    first_tenant, second_tenant = make_tenant("open"), make_tenant("open")
    fact, other_writer_fact, other_tenant_fact = (
        tenant.add_agent(writer).send_claim("s", "p", 1, id="1")
        for tenant, writer in [(first_tenant, "a"), (first_tenant, "b"), (second_tenant, "a")]
    )
    assert fact["id"] == other_tenant_fact["id"] != other_writer_fact["id"]


@pytest.mark.parametrize(
    ("first", "second", "equal"),
    [
        (2, 2.0, True),
        (1, True, False),
        ("é", "e\u0301", True),
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}, True),
        (0, "0", False),
    ],
)
def test_values_compare_as_json(open_tenant, first, second, equal):
    agent = open_tenant.add_agent("a")
    earlier_fact = agent.send_claim("s", "p", first)
    agent.send_claim("s", "p", second)
    assert open_tenant.get_statuses(earlier_fact) == ["active" if equal else "superseded"]


def test_subjects_are_trimmed_normalised_and_case_sensitive(open_tenant):
    agent = open_tenant.add_agent("a")
    for subject, value in [("Café", 1), ("  Cafe\u0301 ", 2), ("café", 3)]:
        agent.send_claim(subject, "p", value)
    assert [(belief["subject"], belief["value"]) for belief in agent.list_items("/beliefs")] == [
        ("Café", 2),
        ("café", 3),
    ]


def test_a_new_fact_supersedes_only_the_same_subject_and_predicate(open_tenant):
    agent = open_tenant.add_agent("a")
    claims = [("api", "owner", "ops"), ("api", "region", "eu"), ("db", "owner", "ops"), ("api", "owner", "sre")]
    assert open_tenant.get_statuses(*[agent.send_claim(*claim) for claim in claims]) == [
        "superseded",
        "active",
        "active",
        "active",
    ]


def test_a_late_report_never_overwrites_a_newer_one(open_tenant):
    agent = open_tenant.add_agent("a")
    newer_fact = agent.send_claim("s", "p", "new", observed_at="2026-03-01T00:00:00Z")
    older_fact = agent.send_claim("s", "p", "old", observed_at="2024-03-01T05:45:00+05:45")
    assert open_tenant.get_statuses(newer_fact, older_fact) == ["active", "superseded"]
    assert open_tenant.get_fact(older_fact)["effective_at"] == "2024-03-01T00:00:00.000+00:00"


def test_a_report_dated_in_the_future_cannot_block_later_ones(open_tenant):
    agent = open_tenant.add_agent("a")
    result = agent.send_report("s", {"p": 1}, observed_at=open_tenant.format_time(600))
    open_tenant.advance_clock(1)
    agent.send_claim("s", "p", 2)
    assert result["clock_suspect"]
    assert open_tenant.get_fact(result["facts"][0])["observed_at"] == open_tenant.format_time(599)
    assert open_tenant.get_belief_values("s", "p") == [2]


def test_a_many_valued_predicate_believes_every_value(rescue_tenant):
    team = rescue_tenant.add_agent("t")
    for hazard in ("gas", "asbestos", "gas"):
        team.send_claim("A-1", "hazards", hazard)
    assert rescue_tenant.get_belief_values("A-1", "hazards") == ["gas", "asbestos"]


def test_choices_and_aliases_are_normalised_to_the_policys_spelling(rescue_tenant):
    team = rescue_tenant.add_agent("t")
    team.send_report("A-1", {"triage": " b ", "status": "DONE", "floors": 3.0}, epoch=team.acquire_lease("A-1"))
    assert [belief["value"] for belief in team.list_items("/beliefs")] == ["B", "closed", 3]


def test_admission_uses_the_first_matching_condition(rescue_tenant):
    team, public = rescue_tenant.add_agent("t"), rescue_tenant.add_agent("p", "public")
    nonexistent_fact = {"id": "f" + "0" * 24}
    quarantined_fact = public.send_claim("A-1", "missing", 1)
    facts = [
        public.send_claim("A-1", "colour", "x", cites=[nonexistent_fact]),
        public.send_claim("A-1", "live_victims", "x", cites=[nonexistent_fact]),
        public.send_claim("A-1", "status", "x", cites=[nonexistent_fact]),
        public.send_claim("A-1", "status", "search", cites=[nonexistent_fact]),
        public.send_claim("A-1", "status", "search", cites=[quarantined_fact], hedged=True),
        public.send_claim("A-1", "missing", 2, cites=[quarantined_fact], hedged=True),
        team.send_claim("A-1", "missing", 3, cites=[quarantined_fact], hedged=True),
        team.send_claim("A-1", "missing", 4, cites=[quarantined_fact]),
    ]
    assert [get_status_and_reason(fact) for fact in facts] == [
        *[("refused", reason) for reason in ("unknown_predicate", "not_permitted", "invalid_value", "unknown_basis")],
        *[("quarantined", reason) for reason in ("fenced", "low_trust", "hedged", "unverified_basis")],
    ]
    assert len(team.list_items("/facts")) == 9
    assert team.list_items("/beliefs") == []


@pytest.mark.parametrize("value", [True, 1.5, "2", None, [2]])
def test_an_integer_predicate_refuses_other_types(rescue_tenant, value):
    assert get_status_and_reason(rescue_tenant.add_agent("t").send_claim("A-1", "missing", value)) == (
        "refused",
        "invalid_value",
    )


def test_a_fact_of_another_tenant_cannot_be_cited(make_tenant):
    other_tenant_fact = make_tenant("open").add_agent("a").send_claim("s", "p", 1)
    assert get_status_and_reason(
        make_tenant("open").add_agent("b").send_claim("s", "q", 1, cites=[other_tenant_fact])
    ) == (
        "refused",
        "unknown_basis",
    )


def test_a_source_starts_untrusted_and_a_trust_change_affects_only_later_claims(open_tenant):
    agent = open_tenant.add_agent("a")
    earlier_fact = agent.send_claim("s", "p", 1, source="feed")
    open_tenant.set_trust("feed", 0.5)
    later_fact = agent.send_claim("s", "q", 1, source="feed")
    open_tenant.set_trust("a", 0.49)
    assert open_tenant.get_statuses(earlier_fact, later_fact, agent.send_claim("s", "r", 1, source="feed")) == [
        "quarantined",
        "active",
        "quarantined",
    ]


def test_a_coordinators_correction_requires_a_note(rescue_tenant):
    rescue_tenant.add_agent("t").acquire_lease("A-1")
    report_without_note = {"id": "1", "subject": "A-1", "claims": [{"predicate": "live_victims", "value": 1}]}
    assert "note" in rescue_tenant.admin_client.post("/reports", json=report_without_note).json()["detail"]
    assert rescue_tenant.admin_client.send_claim("A-1", "live_victims", 1, note="Seen myself.")["status"] == "active"


def test_a_report_on_behalf_of_an_agent_uses_that_agents_permissions(rescue_tenant):
    team = rescue_tenant.add_agent("t")
    fact = rescue_tenant.get_fact(rescue_tenant.admin_client.send_claim("A-1", "rescued", 1, on_behalf_of="t"))
    assert fact["writer"] == "t"
    assert fact["typed_by"] == "chief"
    assert fact["reason"] == "fenced"
    rescue_tenant.add_agent("other")
    impersonating_report = {"id": "1", "subject": "A-1", "note": "hello", "on_behalf_of": "other"}
    assert parse_error(team.post("/reports", json=impersonating_report)) == (403, "forbidden")


def test_a_batch_is_processed_in_order_and_an_invalid_report_fails_alone(open_tenant):
    reports = [{"id": str(index), "subject": "s", "claims": [{"predicate": "p", "value": index}]} for index in range(3)]
    batch = [reports[0], {"id": "x"}, reports[1], 7, reports[0], reports[2] | {"on_behalf_of": "b"}]
    results = open_tenant.add_agent("a").post_json("/reports/batch", reports=batch)["results"]
    outcomes = [result["error"]["status"] if "error" in result else result["duplicate"] for result in results]
    assert outcomes == [False, 422, False, 422, True, 403]
    assert open_tenant.get_belief_values("s", "p") == [1]


def test_concurrent_writes_to_different_tenants_are_isolated(make_tenant):
    agents = {name: make_tenant("open").add_agent(name) for name in "ab"}
    with ThreadPoolExecutor(8) as pool:
        list(
            pool.map(
                lambda job: agents[job[0]].send_claim("s", f"p{job[1]}", job[0]), zip("ab" * 20, range(40), strict=True)
            )
        )
    for name, agent in agents.items():
        assert [fact["value"] for fact in agent.list_items("/facts")] == [name] * 20


@pytest.mark.parametrize("path", ["/facts", "/beliefs", "/events", "/leases", "/approvals", "/alerts", "/sources"])
def test_small_pages_concatenate_to_the_full_list(rescue_tenant, path):
    for index in range(7):
        team = rescue_tenant.add_agent(f"t{index}")
        team.acquire_lease(f"A-{index}")
        team.send_report(f"A-{index}", {"missing": index, "live_victims": 1})
    all_items = rescue_tenant.admin_client.list_items(path)
    assert len(all_items) >= 7
    assert rescue_tenant.admin_client.list_items(path, limit=2) == all_items


def test_facts_are_filtered(rescue_tenant):
    first_agent, second_agent = rescue_tenant.add_agent("a"), rescue_tenant.add_agent("b")
    facts = [
        first_agent.send_claim("A-1", "missing", 1),
        second_agent.send_claim("A-1", "missing", 2),
        first_agent.send_claim("A-2", "rescued", 1),
    ]
    filters = [("subject", "A-2"), ("predicate", "missing"), ("source", "b"), ("status", "superseded")]
    matching_ids = [
        [fact["id"] for fact in first_agent.list_items("/facts", **{name: value})] for name, value in filters
    ]
    assert matching_ids == [[facts[index]["id"] for index in indexes] for indexes in ([2], [0, 1], [1], [0])]
