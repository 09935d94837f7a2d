"""Every partial list gives its count and a link to the rest."""

import pytest

from memory.accounts import organisations
from memory.imports.models import Upload
from memory.services import lessons
from memory.services.tenants import read_built_in_policy
from tests.support.api_client import assert_ok
from tests.support.imports import ImportPage
from tests.views.html_queries import follow_link, get_text, list_links

LINK_POLICY = read_built_in_policy("open") + '[predicates.near]\ntype = "subject"\n'


def send_reports(agent, count, build_fields):
    reports = [{"id": str(n), **build_fields(n)} for n in range(count)]
    assert [
        result for result in agent.post_json("/reports/batch", reports=reports)["results"] if "error" in result
    ] == []


def build_claims(predicate, value, **fields):
    return [{"predicate": predicate, "value": value, **fields}]


@pytest.mark.parametrize(
    ("build_fields", "first_item"),
    [
        (lambda n: {"subject": "+", "claims": build_claims("p", f"item-{n}.")}, "item-0."),
        (lambda n: {"subject": "+", "note": f"item-{n}."}, "item-0."),
        (lambda n: {"subject": f"item-{n}.", "claims": build_claims("near", "+")}, "item-0."),
    ],
    ids=["facts", "notes", "links"],
)
def test_a_subjects_long_list_is_counted_and_paged(make_tenant, build_fields, first_item):
    tenant = make_tenant(LINK_POLICY)
    send_reports(tenant.add_agent("a"), 105, build_fields)
    page = tenant.get_page("subject/", query={"name": "+"})
    assert "50 of 105" in get_text(page)
    page = follow_link(tenant, "subject/", page, "see all")
    assert first_item not in page
    assert first_item in follow_link(tenant, "subject/", page, "More")


def test_a_subjects_leads_include_those_under_a_merged_name(open_tenant):
    agent = open_tenant.add_agent("first-lead")
    agent.post_json("/leases/release", subject="alias", epoch=agent.acquire_lease("alias"))
    open_tenant.add_agent("b").send_claim("target", "p", 1)
    approval = {"id": agent.post_json("/merges", subject="alias", into="target")["approval"]}
    assert_ok(open_tenant.admin_client.decide_approval(open_tenant.get_approval(approval)))
    assert "first-lead" in open_tenant.get_page("subject/", query={"name": "target"})


def test_a_long_history_of_leads_is_counted(open_tenant):
    agent = open_tenant.add_agent("a")
    for _ in range(51):
        agent.post_json("/leases/release", subject="A", epoch=agent.acquire_lease("A"))
    page = open_tenant.get_page("subject/", query={"name": "A"})
    assert "50 of 51" in get_text(page)
    assert follow_link(open_tenant, "subject/", page, "see all").count("Gave it up") == 51


def test_a_stale_fact_counts_the_invalid_bases_that_it_omits(open_tenant):
    agent = open_tenant.add_agent("a")
    agent.send_claim("B", "p", 1, cites=agent.send_report("A", {f"p{n}": 1 for n in range(7)})["facts"])
    agent.send_report("A", {f"p{n}": 2 for n in range(7)})
    assert "p6" in follow_link(open_tenant, "doubts/", open_tenant.get_page("doubts/", show="stale"), "And 2 more")


def test_omitted_beliefs_and_claims_are_counted_and_linked(open_tenant):
    open_tenant.add_agent("a").send_report("A", {f"p{n}": n for n in range(20)}, note="Survey.")
    for path, query, link_text in [
        ("board/", {}, "and 8 more"),
        ("subject/panel/", {"name": "A"}, "and 4 more"),
        ("search/", {"q": "survey", "show": "notes"}, "and 12 more"),
    ]:
        assert "p19" in follow_link(open_tenant, path, open_tenant.get_page(path, query=query), link_text)


def test_every_failure_of_a_check_is_reachable(make_tenant):
    tenant = make_tenant(read_built_in_policy("open") + '[[checks]]\nname = "Q"\nwhere = { p = 1 }\npresent = ["q"]')
    send_reports(tenant.add_agent("a"), 105, lambda n: {"subject": f"s{n}", "claims": build_claims("p", 1)})
    first_page = follow_link(tenant, "checks/", tenant.get_page("checks/"), "See all 105")
    second_page = follow_link(tenant, "checks/", first_page, "More")
    assert [page.count("q is unknown") for page in (first_page, second_page)] == [100, 5]


def test_every_cited_fact_is_reachable(open_tenant):
    agent = open_tenant.add_agent("a")
    bases = agent.send_report("A", {f"p{n}": f"item-{n}." for n in range(105)})["facts"]
    path = f"facts/{agent.send_claim('B', 'p', 1, cites=bases)['id']}/"
    page = open_tenant.get_page(path)
    assert "105 in all" in get_text(page)
    assert "item-104." in follow_link(open_tenant, path, page, "More")


def test_paged_lists_give_their_total(open_tenant):
    agent = open_tenant.add_agent("a")
    send_reports(agent, 101, lambda n: {"subject": f"s{n}", "claims": build_claims("p", "gas"), "note": "Dust."})
    for n in range(101):
        open_tenant.set_trust(f"feed-{n}")
    open_tenant.add_agent("b").send_report("s0", build_claims("p", 1, hedged=True))
    for path, query, expected_total in [
        ("board/", {}, 101),
        ("search/", {"q": "gas", "show": "beliefs"}, 101),
        ("search/", {"q": "gas", "show": "facts"}, 101),
        ("search/", {"q": "dust", "show": "notes"}, 101),
        ("source/", {"name": "a"}, 101),
        ("sources/", {}, 103),
        ("doubts/", {"cursor": 1000}, 1),
        ("doubts/", {"cursor": 1000, "show": "disputes"}, 1),
    ]:
        assert f"{expected_total} in all" in get_text(open_tenant.get_page(path, query=query)), (path, query)


def test_counting_stops_at_its_limit(open_tenant, monkeypatch):
    monkeypatch.setattr("memory.services.item_counts.MAX_COUNTED_ITEMS", 30)
    open_tenant.add_agent("a").send_report("A", {f"p{n}": n for n in range(31)})
    assert "More than 30 in all" in get_text(open_tenant.get_page("source/", query={"name": "a"}))


def test_the_printed_board_continues_on_another_page(open_tenant, monkeypatch):
    monkeypatch.setattr("memory.views.board.MAX_PRINTED_ROWS", 2)
    send_reports(open_tenant.add_agent("a"), 3, lambda n: {"subject": f"s{n}", "claims": build_claims("p", 1)})
    page = follow_link(open_tenant, "board/print/", open_tenant.get_page("board/print/"), "More")
    assert "3 to 3 of 3" in get_text(page)


def test_a_search_hit_shows_the_note_that_matched(open_tenant):
    agent = open_tenant.add_agent("a")
    agent.send_report("A", {"p": 1, "q": 2}, note="Tapping under the stairs.")
    agent.send_report("A", {"p": 1}, note="An unrelated remark.")
    agent.send_report("B", [], note="Tapping again.")
    text = get_text(open_tenant.get_page("search/", q="tapping"))
    assert text.count("Tapping under the stairs.") == 1
    assert "unrelated" not in text
    assert "Notes with these words: 2" in text


def test_every_row_that_an_import_leaves_out_can_be_downloaded(rescue_tenant):
    page = ImportPage(rescue_tenant, "id,missing\n" + "".join(f"s{n},bad-{n}.\n" for n in range(510)))
    report = follow_link(rescue_tenant, page.path, page.html, "Download")
    assert report.count("is not a whole number") == 510


def test_older_imports_are_reachable(rescue_tenant):
    member = rescue_tenant.tenant.memberships.get()
    for n in range(21):
        Upload.objects.create(member=member, name=f"file-{n}.csv", content=b"", state="done", outcome="Done.")
    page = follow_link(rescue_tenant, "import/", rescue_tenant.get_page("import/"), "More")
    assert [text for _, text in list_links(page) if text.startswith("file-")] == ["file-0.csv"]


def test_every_run_of_a_lesson_is_listed(open_tenant):
    organisation = open_tenant.tenant.organisation = organisations.get_or_create_organisation("many-runs")
    open_tenant.tenant.save()
    organisations.record_run_lessons(open_tenant.caller, organisation, "empty", exercise=False)
    for n in range(11):
        lessons.record_lessons(organisation.build_caller(), f"graph-{n}", f"run-{n}.", False, {"silence": {"teams": 1}})
    text = get_text(open_tenant.get_page("lessons/"))
    assert "1 earlier" in text
    assert text.count("run-") == 11
