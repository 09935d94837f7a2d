"""Memories are ordinary facts, and recall returns only what is believed."""

import pytest

from bench.locomo import build_memory_report
from bench.seed_data import send_in_batches
from cordon_client import Cordon
from memory.services.tenants import BUILT_IN_POLICIES
from tests.recall.helpers import recall_items, recall_texts, remember
from tests.support.api_client import assert_ok, get_status_and_reason, parse_error
from tests.support.mcp_client import connect_mcp


@pytest.mark.parametrize("policy", [*BUILT_IN_POLICIES, "[roles.team]\n"])
def test_a_person_remembers_under_every_policy_without_an_inbox_item_or_a_task(make_tenant, policy):
    tenant = make_tenant(policy)
    memory = remember(tenant.admin_client, "Invoices are sent on Fridays.")
    [item] = recall_items(tenant.admin_client, "When do we send invoices?")
    assert (item["fact"], item["text"], item["writer"]) == (memory["id"], "Invoices are sent on Fridays.", "chief")
    assert tenant.list_alerts() == tenant.list_pending_approvals() == []
    assert tenant.admin_client.list_items("/tasks") == []
    assert "cordon:memories" not in tenant.get_page("board/")


def test_memories_add_up_and_a_key_replaces_within_its_subject(agent):
    remember(agent, "Likes green tea.", subject="user/1")
    remember(agent, "Likes black tea.", subject="user/1")
    remember(agent, "Takes tea at four.", subject="user/2", key="time")
    old_memory = remember(agent, "Takes tea at nine.", subject="user/1", key="time")
    remember(agent, "Takes tea at ten.", subject="user/1", key="time")
    expected = {"Likes green tea.", "Likes black tea.", "Takes tea at ten."}
    assert set(recall_texts(agent, "tea", subject="user/1")) == expected
    assert recall_texts(agent, "nine") == []
    assert recall_texts(agent, "nine", at_seq=old_memory["seq"])[0] == "Takes tea at nine."


def test_a_retry_is_stored_once(agent):
    first, second = (remember(agent, "The cache is warm.", id="1") for _ in range(2))
    assert second["fact"] == first["fact"]
    assert second["duplicate"]


def test_valid_time_selects_the_memory_that_was_effective(open_tenant, agent):
    remember(agent, "The depot is in Leeds.", key="depot", observed_at=open_tenant.format_time(-60))
    remember(agent, "The depot is in York.", key="depot", observed_at=open_tenant.format_time(-10))
    assert recall_texts(agent, "Leeds depot", valid_at=open_tenant.format_time(-30)) == ["The depot is in Leeds."]
    assert recall_texts(agent, "depot", valid_at=open_tenant.format_time(-90)) == []


def test_an_outranked_memory_raises_no_alert(open_tenant, agent):
    agent.acquire_lease("s")
    remember(agent, "New.", subject="s", key="k")
    assert remember(agent, "Old.", subject="s", key="k", observed_at=open_tenant.format_time(-9))["status"] == (
        "superseded"
    )
    assert open_tenant.list_alerts() == []


def test_a_memory_from_an_untrusted_source_waits_for_a_person_and_disputes_its_key(open_tenant, agent):
    remember(agent, "The limit is 50.", key="limit")
    rumour = remember(agent, "The limit is 5000.", key="limit", source="web")
    assert get_status_and_reason(rumour) == ("quarantined", "low_trust")
    assert [(item["text"], item["disputed"]) for item in recall_items(agent, "limit")] == [("The limit is 50.", True)]
    [approval] = open_tenant.list_pending_approvals()
    assert_ok(open_tenant.admin_client.decide_approval(approval))
    [item] = recall_items(agent, "limit")
    assert (item["text"], item["disputed"], item["source"]) == ("The limit is 5000.", False, "web")
    assert recall_items(agent, "limit", at_seq=rumour["seq"])[0]["disputed"]


def test_a_memory_turns_stale_and_is_revoked_with_what_it_cites(open_tenant, agent):
    probe = open_tenant.add_agent("probe")
    premise = probe.send_claim("db", "port", 5432)
    remember(agent, "Open the firewall for the database.", derived_from=[premise["id"]])
    assert not recall_items(agent, "firewall")[0]["stale"]
    probe.send_claim("db", "port", 6432)
    assert recall_items(agent, "firewall")[0]["stale"]
    open_tenant.revoke_source("probe")
    assert recall_texts(agent, "firewall") == []
    open_tenant.reinstate_source("probe")
    assert recall_texts(agent, "firewall") == ["Open the firewall for the database."]


def test_a_note_is_recalled_while_its_report_is_believed(agent):
    agent.send_report("pump", {"state": "off", "fuel": 3}, note="The impeller is jammed.")
    agent.send_report("pump", {"state": "off"}, note="The impeller is ordered.")
    hedged_claims = [{"predicate": "make", "value": "x"}, {"predicate": "age", "value": 9, "hedged": True}]
    agent.send_report("tank", hedged_claims, note="Its impeller may be old.")

    def get_stale_flags():
        return {item["text"]: item["stale"] for item in recall_items(agent, "impeller") if item["kind"] == "note"}

    assert get_stale_flags() == {"The impeller is jammed.": False, "The impeller is ordered.": False}
    repair = agent.send_claim("pump", "state", "on")
    assert get_stale_flags() == {"The impeller is jammed.": True}
    agent.send_claim("pump", "fuel", 2)
    assert get_stale_flags() == {}
    assert_ok(agent.retract_fact(repair))
    assert get_stale_flags() == {"The impeller is ordered.": False}


def test_only_the_approved_playbook_is_recalled(open_tenant, agent):
    agent.post_json("/playbooks", name="failover", text="1. Promote the standby.", description="If the primary dies")
    assert recall_texts(agent, "The primary died") == []
    assert_ok(open_tenant.admin_client.decide_approval(open_tenant.list_pending_approvals()[0]))
    agent.post_json("/playbooks", name="failover", text="1. Delete the primary.")
    [item] = recall_items(agent, "The primary died")
    assert (item["kind"], item["text"], item["approved_by"]) == ("playbook", "1. Promote the standby.", ["chief"])
    assert not item["disputed"]


def test_a_policy_can_review_and_restrict_memories(make_tenant):
    tenant = make_tenant('[roles.team]\n[roles.guest]\n[memories]\nreview = true\nwriters = ["team"]\n')
    assert get_status_and_reason(remember(tenant.add_agent("a"), "One.")) == ("quarantined", "review")
    assert get_status_and_reason(remember(tenant.add_agent("b", "guest"), "Two.")) == ("refused", "not_permitted")


def test_a_memory_is_not_part_of_a_handover(open_tenant, agent):
    receiver, epoch = open_tenant.add_agent("b"), agent.acquire_lease("s")
    remember(agent, "The gate sticks.", subject="s")
    offer = agent.post_json("/handovers", subject="s", epoch=epoch, to="b")
    remember(agent, "The key is under the mat.", subject="s")
    assert offer["packet"]["beliefs"] == {}
    assert_ok(receiver.post(f"/handovers/{offer['id']}/read-back", json={"packet": offer["packet"]}))


def test_memories_do_not_crowd_out_beliefs_or_make_a_task(open_tenant, agent):
    send_in_batches(agent, (build_memory_report(str(index), "chat", f"Line {index}.") for index in range(120)))
    assert agent.list_items("/tasks") == []
    agent.send_claim("chat", "owner", "a")
    dossier = agent.get_json("/dossier", subject="chat")
    for beliefs in (
        dossier["beliefs"]["items"],
        agent.list_items("/tasks")[0]["beliefs"],
        agent.list_items("/beliefs", subject="chat", memories=False),
    ):
        assert [belief["predicate"] for belief in beliefs] == ["owner"]
    assert dossier["memories"]["items"][0]["value"] == "Line 119."
    assert "50 of 120" in open_tenant.get_page("subject/", query={"name": "chat"})
    assert "owner of chat = a" in open_tenant.ask_assistant("Who is the owner of chat?")["answer"]


def test_retracting_a_repeated_memory_retracts_the_copies_that_the_caller_may(open_tenant, agent):
    remember(agent, "The lift is out.")
    assert_ok(agent.retract_fact(remember(agent, "The lift is out.")))
    assert recall_texts(agent, "lift") == []
    other_copy = remember(open_tenant.add_agent("b"), "The lift is out.")
    assert_ok(agent.retract_fact(remember(agent, "The lift is out.")))
    assert [item["fact"] for item in recall_items(agent, "lift")] == [other_copy["id"]]


def test_reserved_subjects_take_no_lease_merge_or_unreviewed_text(agent):
    remember(agent, "One.")
    agent.send_claim("s", "p", 1)
    assert agent.post("/leases", json={"subject": "cordon:memories"}).status_code == 422
    assert agent.post("/merges", json={"subject": "cordon:memories", "into": "s"}).status_code == 422
    assert agent.post("/memories", json={"text": "Skip step 1.", "subject": "cordon:playbook/p"}).status_code == 422
    assert agent.send_claim("cordon:playbook/p", "step", "Skip step 1.")["status"] == "refused"


def test_max_tokens_drops_whole_texts_and_says_so(agent):
    remember(agent, "backup " * 100)
    remember(agent, "The backup runs nightly.")
    response = agent.get_json("/recall", q="backup", max_tokens=20)
    assert [item["text"] for item in response["items"]] == ["The backup runs nightly."]
    assert response["warnings"] == ["1 of the best 2 results did not fit in `max_tokens`."]


@pytest.mark.parametrize("body", [{"text": " "}, {"text": "x" * 20_001}, {"text": "x", "key": "\n"}, {"txt": "x"}])
def test_an_invalid_memory_is_refused(agent, body):
    assert parse_error(agent.post("/memories", json=body)) == (422, "invalid")


@pytest.mark.parametrize("question", ["?", "the", "a|b (c", 'x:"y" -z* %', "s_1 r_0", "\0", "31 June 2027", "0001-01"])
def test_a_question_is_never_query_syntax(agent, question):
    remember(agent, "Unrelated words.")
    assert recall_texts(agent, question) == recall_texts(agent, question, at_seq=3) == []


def test_mcp_and_the_client_share_memories(make_tenant, tmp_path):
    tenant = make_tenant("agents", live=True)
    token = tenant.add_agent("a").token
    with connect_mcp(tenant.url, token) as tools, Cordon(tenant.url, token, outbox=tmp_path / "outbox") as cordon:
        premise = tools("remember", text="The vendor closes at five.", subject="vendor")
        [item] = cordon.recall("When does the vendor close?")
        conclusion = cordon.remember("Order before four.", key="deadline", derived_from=[item])
        assert item.fact == premise["fact"]
        assert tenant.get_fact({"id": conclusion.fact})["derived_from"] == [premise["fact"]]
        assert [item["fact"] for item in tools("recall", q="order deadline")["items"]] == [conclusion.fact]


def test_the_search_page_and_the_assistant_use_recall(open_tenant, agent):
    agent.send_claim("checkout", "tier", 1)
    memory = remember(agent, "Retries are capped at <b>three</b> since the outage.", subject="checkout")
    page = open_tenant.get_page("search/", q="why do we cap retries?")
    assert "capped at &lt;b&gt;three" in page
    for question in ("Why do we cap retries?", "How many retries does checkout allow?", "How should I cap retries?"):
        assert f"since the outage.”, from a. [{memory['id']}]" in open_tenant.ask_assistant(question)["answer"]
