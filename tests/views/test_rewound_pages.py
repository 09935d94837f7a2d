"""A rewound page, its links and its exports all refer to one time, and the page offers no write."""

import csv
import json
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import pytest
from prometheus_client import REGISTRY

from memory.services.tenants import read_built_in_policy
from tests.support.api_client import assert_ok
from tests.views.html_queries import follow_link, get_main_html, get_text, list_links

POLICY = (
    read_built_in_policy("rescue") + '[[checks]]\nname = "Low"\nwhere = { use = "school" }\nexpect = { floors = 1 }'
)


@pytest.fixture
def history(make_tenant):
    """At `past_time`, `old_fact` is believed and a report is in transit. `new_fact` replaces it later."""
    tenant = make_tenant(POLICY)
    team = tenant.add_agent("team")
    tenant.set_trust("drone")
    epoch = team.acquire_lease("C-5")
    basis = team.send_report("C-5", {"use": "school", "lat": 60, "lon": 25}, source="drone")["facts"][0]
    old_fact = team.send_claim("C-5", "floors", 2, cites=[basis], note=f"Counted from [{basis['id']}].")
    tenant.advance_clock(10)
    past_time = tenant.format_time()
    tenant.advance_clock(10)
    team.send_claim("C-5", "live_victims", 2, epoch=epoch, observed_at=tenant.format_time(-15))
    new_fact = team.send_claim("C-5", "floors", 3)
    return SimpleNamespace(tenant=tenant, team=team, past_time=past_time, old_fact=old_fact, new_fact=new_fact)


def list_rewindable_pages(history):
    fact_path = f"facts/{history.old_fact['id']}/"
    return [
        *((path, {}) for path in ("board/", "board/print/", "map/", "graph/", "checks/", fact_path)),
        (f"{fact_path}panel/", {}),
        ("graph/", {"subject": "C-5"}),
        ("subject/", {"name": "C-5"}),
        ("source/", {"name": "team"}),
        ("source/panel/", {"name": "drone"}),
        *(("search/", {"q": "C-5", "show": tab}) for tab in ("beliefs", "notes", "facts")),
    ]


@pytest.mark.parametrize("parameter", ["known_at", "valid_at", "at_seq"])
def test_every_link_keeps_the_time_or_says_that_it_leaves_it_and_no_write_is_offered(history, parameter):
    value = str(history.tenant.seq - 3) if parameter == "at_seq" else history.past_time
    unmarked_links, pages_with_writes = [], []
    for path, query in list_rewindable_pages(history):
        page = history.tenant.get_page(path, query=query | {parameter: value})
        unmarked_links += [
            (path, url, text)
            for url, text in list_links(page)
            if parse_qs(urlsplit(url).query).get(parameter) != [value]
            and not text.endswith(("now", "(now)", "when it arrived", "Count everything"))
        ]
        if any(marker in get_main_html(page) for marker in ("hx-post", "/radio/", "/import/", "Preview revoking")):
            pages_with_writes.append(path)
    assert unmarked_links == []
    assert pages_with_writes == []


def test_a_page_that_cannot_rewind_does_not_pass_a_time_on(history):
    page = history.tenant.get_page("sources/", known_at=history.past_time)
    assert [url for url, _ in list_links(page) if "known_at" in url] == []


def test_why_answers_for_the_past_time(history):
    path = f"facts/{history.old_fact['id']}/"
    assert "It is superseded. The belief is 3" in history.tenant.get_page(path)
    assert "It was believed." in history.tenant.get_page(path, known_at=history.past_time)
    assert "It was believed." in history.tenant.get_page(f"{path}panel/", known_at=history.past_time)
    assert history.team.get_json(f"/{path}why", known_at=history.past_time)["fact"]["status"] == "active"


def test_why_for_a_fact_that_had_not_arrived_says_so(history):
    page = history.tenant.get_page(f"facts/{history.new_fact['id']}/", known_at=history.past_time)
    assert "had not arrived" in page
    assert "It is believed." in follow_link(history.tenant, "", page, "See it now")


def test_why_lists_only_the_leads_of_the_past_time(history):
    tenant = history.tenant
    fenced_fact = tenant.add_agent("outsider").send_claim("C-5", "live_victims", 9)
    seq = tenant.seq
    history.team.post_json("/leases/release", subject="C-5", epoch=1)
    tenant.add_agent("relief").acquire_lease("C-5")
    leases = history.team.get_json(f"/facts/{fenced_fact['id']}/why", at_seq=seq)["leases"]
    assert [(lease["holder"], lease["ending"]) for lease in leases] == [("team", None)]


def test_a_revocation_shows_only_at_the_times_when_it_was_in_force(history):
    tenant = history.tenant
    seq_before = tenant.seq
    tenant.revoke_source("drone")
    late_fact = history.team.send_claim("C-6", "floors", 1, source="drone")
    seq_during = tenant.seq
    tenant.reinstate_source("drone")
    seq_after = tenant.seq
    tenant.admin_client.post_json("/sources/drone/revoke", reason="Again.")

    def is_shown_as_revoked(seq):
        return "chief revoked it" in tenant.get_page("source/", query={"name": "drone", "at_seq": seq})

    assert list(map(is_shown_as_revoked, (seq_before, seq_during, seq_after))) == [False, True, False]
    acts = history.team.get_json(f"/facts/{late_fact['id']}/why", at_seq=seq_during)["acts"]
    assert [(act["source"], act["reason"]) for act in acts] == [("drone", "Compromised.")]


def test_a_rewound_subject_page_names_the_lead_of_that_time(history):
    history.team.post_json("/leases/release", subject="C-5", epoch=1)
    for parameter in ("known_at", "valid_at"):
        page = history.tenant.get_page("subject/", query={"name": "C-5", parameter: history.past_time})
        assert "In charge then: team" in get_text(page)


def test_the_map_counts_only_what_was_observed_by_valid_at(history):
    history.team.send_claim("C-5", "lat", 61)
    assert json.loads(history.tenant.get_page("map/places.json", valid_at=history.past_time))["places"][0][1] == 60


def test_every_report_in_transit_is_counted_and_reachable_with_critical_ones_first(history):
    tenant, observed_at = history.tenant, history.tenant.format_time(-15)
    reports = [{"id": str(n), "subject": f"late-{n}", "observed_at": observed_at, "note": "Dust."} for n in range(110)]
    history.team.post_json("/reports/batch", reports=reports)
    history.team.send_claim("last", "live_victims", 7, observed_at=observed_at)
    page = tenant.get_page("board/", known_at=history.past_time)
    assert "112 reports" in get_text(page)
    assert "live victims = 7" in get_text(page)
    assert "late-99" not in page
    page = follow_link(tenant, "board/", page, "Show more")
    assert "late-50" in page
    assert "late-109" in follow_link(tenant, "board/", page, "Show more")


def test_a_rewound_export_gives_its_time_and_filter(history):
    query = {"known_at": history.past_time, "show": "held", "q": "c"}
    response = history.tenant.create_browser().get(f"/t/{history.tenant.tenant.slug}/board.csv", query)
    [row] = csv.DictReader(response.text.splitlines())
    assert "-board-as-known-20270115-0810-filtered.csv" in response["Content-Disposition"]
    assert row["as known at"] == "2027-01-15T08:10:00+00:00"
    assert row["filtered to"] == "In hand; subject or team contains “c”"
    collection = json.loads(history.tenant.get_page("board.geojson", valid_at=history.past_time))
    assert collection["observed by"] == "2027-01-15T08:10:00+00:00"
    assert collection["features"][0]["properties"]["observed by"] == "2027-01-15T08:10:00+00:00"


def test_a_live_unfiltered_export_has_no_extra_columns(history):
    assert "as known at" not in history.tenant.get_page("board.csv")


def test_a_filtered_print_gives_its_filter(history):
    page = history.tenant.get_page("board/print/", show="free", q="north")
    assert "Filtered: Unassigned; subject or team contains “north”" in get_text(page)


@pytest.mark.parametrize("parameter", ["known_at", "valid_at"])
def test_a_future_time_gives_the_live_page_with_a_notice(history, parameter):
    for path, query in list_rewindable_pages(history):
        text = get_text(history.tenant.get_page(path, query=query | {parameter: history.tenant.format_time(60)}))
        assert "has not come yet" in text or path.endswith("panel/"), path
        assert "looking back" not in text, path
        assert "Not live" not in text, path
    assert "Assign" in history.tenant.get_page("board/", query={parameter: history.tenant.format_time(60)})


def test_the_api_answers_a_future_known_at_with_the_present(history):
    response = history.team.get("/beliefs", params={"predicate": "floors", "known_at": history.tenant.format_time(60)})
    assert [belief["value"] for belief in assert_ok(response)["items"]] == [3]


def test_a_rewound_graphs_query_count_is_independent_of_later_facts(history):
    def count_queries():
        before = REGISTRY.get_sample_value("cordon_engine_seconds_count", {"kind": "read"})
        assert "4 shown" in history.tenant.get_page("graph/", known_at=history.past_time)
        return REGISTRY.get_sample_value("cordon_engine_seconds_count", {"kind": "read"}) - before

    initial_count = count_queries()
    history.team.send_report("D-1", [{"predicate": "hazards", "value": str(n)} for n in range(200)])
    assert count_queries() <= initial_count + 3
