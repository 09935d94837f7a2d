"""An answer is marked out of date after any change that would alter it."""

import re

import pytest

from memory.assistant import llm
from memory.assistant.grounding import ID_PATTERN
from memory.assistant.question_answering import READ_ONLY_TOOLS, answer_question
from tests.support.api_client import assert_ok

QUESTIONS = (
    "What needs attention?",
    "What is stale?",
    "What is disputed?",
    "Why was the last report refused?",
    "What about api?",
    "Who is in charge of api?",
    "Who is overdue?",
    "Who owns api?",
    "Why is the root cause of api believed?",
    "What is the severity?",
    "What about db-2?",
    "Anything on disks?",
)


@pytest.fixture
def incident(make_tenant):
    harness = make_tenant("incident")
    harness.monitor = harness.add_agent("monitor", "monitor")
    harness.investigator = harness.add_agent("investigator", "investigator")
    harness.triage = harness.add_agent("triage", "triage")
    harness.cause = harness.investigator.send_claim("api", "root_cause", "a full disk")
    return harness


def apply_changes(incident):
    """Make one change after another, and yield the name of each."""
    investigator = incident.investigator
    incident.monitor.send_claim("api", "alert:Latency", "firing")
    yield "alert fires"
    incident.monitor.send_claim("api", "alert:Latency", "resolved")
    yield "alert resolves"
    investigator.send_claim("api", "mitigation", "prune", cites=[incident.cause])
    yield "conclusion"
    investigator.send_claim("api", "root_cause", "a deploy")
    yield "conclusion turns stale"
    investigator.send_claim("api", "root_cause", "aliens", hedged=True)
    yield "dispute"
    investigator.acquire_lease("api")
    yield "lease"
    incident.advance_clock(6, run_sweep=False)
    yield "lease turns amber"
    investigator.send_claim("api", "owner", "Dana")
    yield "owner"
    incident.triage.send_claim("db-2", "severity", "sev2")
    yield "new subject"
    incident.resolve_all_alerts()
    yield "alerts are resolved"
    incident.revoke_source("investigator")
    yield "revocation"


def copy_draft(prompt):
    """Reply as a model that repeats the rule-based answer in its prompt."""
    draft = re.search(r"In plain words:\n(.*)\n\nQuestion: ", prompt, re.DOTALL)
    return draft[1].lower() if draft else "nothing"


@pytest.mark.parametrize("uses_model", [False, True], ids=["rules", "model"])
def test_every_change_that_alters_an_answer_marks_it_out_of_date(incident, script_model, uses_model):
    if uses_model:
        script_model(copy_draft)

    def build_visible_lines(question):
        answer = answer_question(incident.caller, question, None, [], llm.create_null_runner()).text
        return set(ID_PATTERN.sub("", answer).splitlines())

    asked = {question: (incident.ask_assistant(question), build_visible_lines(question)) for question in QUESTIONS}
    altered_questions = set()
    for change in apply_changes(incident):
        for question, (old_turn, old_lines) in asked.items():
            if (new_lines := build_visible_lines(question)) != old_lines:
                assert incident.admin_client.get_json(f"/turns/{old_turn['id']}")["out_of_date"], (change, question)
                asked[question] = (new_turn := incident.ask_assistant(question)), new_lines
                assert new_turn["changes"] == [], (change, question)
                if bool(old_turn["model"]) == uses_model:
                    altered_questions.add(question)
    # A model may not repeat an unknown name, so the rules answer that question.
    assert altered_questions == set(QUESTIONS) - ({"What about db-2?"} if uses_model else set())


def test_unrelated_changes_leave_rule_based_answers_current(incident):
    epoch = incident.investigator.acquire_lease("api")
    questions = ("What is stale?", "What is disputed?", "What about api?", "Who owns api?", "What needs me on api?")
    turns = [incident.ask_assistant(question) for question in questions]
    incident.advance_clock(1)
    incident.investigator.post_json("/leases/check-in", subject="api", epoch=epoch)
    incident.investigator.send_claim("api", "root_cause", "a full disk")
    incident.monitor.send_claim("other", "alert:Latency", "firing")
    assert [incident.run_llm_jobs(turn)["changes"] for turn in turns] == [[]] * len(questions)


def test_an_alert_is_not_quoted_as_firing_after_it_resolves(incident):
    incident.monitor.send_claim("api", "alert:Latency", "firing")
    turn = incident.ask_assistant("What needs attention?")
    incident.monitor.send_claim("api", "alert:Latency", "resolved")
    assert "“Latency of api = firing” is superseded. It is now resolved." in incident.run_llm_jobs(turn)["changes"]
    assert "from monitor, superseded; now resolved" in incident.ask_assistant("What needs attention?")["answer"]


def test_every_tool_that_a_model_calls_is_tracked(incident, script_model):
    arguments = {
        "search": {"q": "deploy"},
        "recall": {"q": "deploy"},
        "dossier": {"subject": "db-2"},
        "why": {"fact": incident.cause["id"]},
        "blast_radius": {"source": "investigator"},
    }
    turns = {}
    # Only a finished run changes the lessons.
    for tool in set(READ_ONLY_TOOLS) - {"lessons"}:
        script_model([(tool, arguments.get(tool, {})), "nothing"])
        turns[tool] = incident.ask_assistant("?")
    assert {(turn["model"], turn["out_of_date"]) for turn in turns.values()} == {("scripted", False)}
    incident.investigator.send_claim("db-2", "mitigation", "prune", cites=[incident.cause])
    incident.investigator.send_claim("api", "root_cause", "a deploy")
    incident.investigator.send_claim("api", "root_cause", "aliens", hedged=True)
    assert [tool for tool, turn in turns.items() if not incident.run_llm_jobs(turn)["out_of_date"]] == []


def test_a_check_in_outdates_a_models_answer_only_if_it_quotes_a_time(incident, script_model):
    epoch = incident.investigator.acquire_lease("api")
    turns = []
    for reply in ("investigator has api.", "investigator was last heard on api at 08:00."):
        script_model(reply)
        turns.append(incident.ask_assistant("Who is in charge of api?"))
    incident.advance_clock(1)
    incident.investigator.post_json("/leases/check-in", subject="api", epoch=epoch)
    assert [incident.run_llm_jobs(turn)["out_of_date"] for turn in turns] == [False, True]


@pytest.mark.parametrize("task", ["update", "investigate"])
def test_a_new_rumour_outdates_the_crews_answer(incident, task):
    turn = incident.admin_client.post_json("/crew/tasks", task=task, subject="api")
    assert turn["changes"] == []
    incident.investigator.send_claim("api", "root_cause", "aliens", hedged=True)
    assert incident.run_llm_jobs(turn)["out_of_date"]


def test_a_cut_list_gives_its_count_and_tracks_it(incident):
    def add_stale_conclusions(*names):
        claims = [{"predicate": "mitigation", "value": name, "derived_from": [incident.cause["id"]]} for name in names]
        incident.investigator.send_report("api", claims)

    incident.investigator.send_claim("api", "root_cause", "a deploy")
    add_stale_conclusions(*"abcdefghijklm")
    turn = incident.ask_assistant("What is stale?")
    assert turn["answer"].endswith("And 3 more: see the In doubt page.")
    add_stale_conclusions("n")
    assert incident.run_llm_jobs(turn)["changes"] == ["It would now say: And 4 more: see the In doubt page."]


def test_an_answer_about_a_past_time_stays_current_on_the_next_day(incident):
    incident.advance_clock(10)
    turn = incident.ask_assistant("What was believed of api at 08:05?")
    incident.investigator.send_claim("api", "root_cause", "a deploy")
    incident.advance_clock(25 * 60)
    assert incident.run_llm_jobs(turn)["changes"] == []


def test_a_models_search_words_can_be_redacted(incident, script_model):
    script_model([("search", {"q": "Jane Doe"}), "nothing"])
    turn = incident.ask_assistant("?")
    preview = assert_ok(incident.admin_client.post("/redactions", json={"text": "Jane Doe", "reason": "A name."}))
    assert (preview["count"], preview["left_in_names"]) == (1, 0)
    assert incident.run_llm_jobs(turn)["answer"] == "nothing"
