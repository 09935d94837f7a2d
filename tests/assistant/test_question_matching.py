"""The rule-based assistant answers the question that was asked, or says that it cannot."""

import re

import pytest

from exercises import headless_run, runner
from exercises.catalogue import STORIES
from exercises.story import StoryOptions
from memory.assistant import llm, question_answering
from memory.assistant.word_matching import stem_word

# Each question maps to a pattern for the start of its answer. A pattern that ends in $ covers the whole answer.
EXERCISE_QUESTIONS = {
    "incident": {
        "Why is the root cause of payments-api believed?": ".* root cause of payments-api = “deploy v2.3.1”",
        "Why is the root password of payments-api believed?": "I could not match “password”.*\nThis is what is known",
        "Why is the root cause believed?": "investigator .* root cause of payments-api = “deploy v2.3.1”",
        "Who owns payments-api?": "owner of payments-api = The release team, from runbook.$",
        "How severe is payments-api?": "severity of payments-api = sev1, from alerts.$",
        "How are we mitigating payments-api?": "mitigation .* roll back.*\nmitigation .* flush.*$",
        "Why is the mitigation of payments-api believed?": "That could mean more than one fact",
        "Why should we flush the cache on payments-api?": ".* mitigation of payments-api = “flush the cache”",
        "Why was the DDoS report held back?": ".* = “a DDoS attack”",
        "Why isn't the DDoS believed?": ".* = “a DDoS attack”",
        "Why was the meteor report held back?": "I could not match “meteor”",
        "What was the root cause of payments-api at 10:10?": ".* at 10:10:\nroot cause .* connection pool exhausted.*$",
        "What's the budget of payments-api?": "I could not match “budget”",
        "What is the root cause of billing-api?": "I know no subject or source called billing-api",
        "Is payments-api resolved?": "(.*\n)*status = identified",
        "Any alerts on payments-api?": ".*\nIn the inbox:\npayments-api: a note",
        "What did I approve?": "I cannot read past decisions.*$",
        "Did the payments-api action succeed?": "I cannot read past decisions.*$",
        "Is it a DDoS?": "(.*\n)*Held back, from fwd-logs",
        "What does the runbook say?": "runbook has reported this",
    },
    "earthquake": {
        "How many people are alive at A-1?": r"live victims of A-1 = 1, from \w+.$",
        "How many live victims at C-5?": "Nothing is believed about “live victims” on C-5, so it is unknown.$",
        "How many dead victims at A-1?": "I could not match “dead”",
        "Is C-5 closed?": "status of C-5 = search, from XSA11.$",
        "Which team is working on C-5?": r"XSA11 is in charge of C-5 \(red\).$",
        "Why is XSA11 in charge of C-5?": r"XSA11 is in charge of C-5 \(red\).$",
        "Who owns C-5?": "I could not match “owns”",
        "Tell us about C-5": "XSA11 is in charge",
        "Why is C-5's triage believed?": "assessment reported .* triage of C-5",
        "Who is silent?": r"XSA11 is overdue at C-5 \(red\).$",
        "What is waiting for approval?": "Urgent. C-5",
        "What is the triage?": r"(triage of .*\n){10}And \d+ more: see the Search page.$",
    },
    "compliance": {
        "What governs the consent gate?": "governs of parental consent = consent gate.*$",
        "What does the consent gate watch?": "watches of consent gate = child sign-up.*$",
        "Is billing encryption enabled?": "enabled of billing encryption = true.*$",
        "Is the handshake on for identity vendor?": "strict guardian handshake .* false.*$",
        "Why did children have consent fail?": ".* verdict of children have consent = “fail”",
        "Why is impact stale?": ".*\nIt rests on premise of school import",
        "Which verdicts fail?": ".*\nverdict of children have consent = fail.*$",
        "What do I have to approve?": "fix the bypass: decide",
    },
}


def list_wrong_answers(caller, patterns):
    answers = {
        question: question_answering.answer_question(caller, question, None, [], llm.create_null_runner()).text
        for question in patterns
    }
    return [
        (question, answer)
        for question, answer in answers.items()
        if not re.match(patterns[question], re.sub(r" \[\w{25}\]", "", answer))
    ]


@pytest.mark.parametrize("name", EXERCISE_QUESTIONS)
def test_natural_questions_about_an_exercise(server_url, name):
    with headless_run.open_temporary_run(STORIES[name], StoryOptions()) as caller:
        for _ in range(STORIES[name].opening_step_count):
            runner.play_step(caller, with_model=False)
        assert list_wrong_answers(caller, EXERCISE_QUESTIONS[name]) == []


def test_predicates_that_the_policy_does_not_list(open_tenant):
    agent = open_tenant.add_agent("scanner")
    agent.acquire_lease("stale-jobs")
    claims = {"owned_by": "Dana", "dependsOn": "db", "error_rate": 2, "request_rate": 90, "conflicts_with": "cron"}
    agent.send_report("stale-jobs", claims)
    patterns = {
        "Who owns stale-jobs?": "owned by .* Dana, from scanner.$",
        "Who is the owner of stale-jobs?": "owned by .* Dana, from scanner.$",
        "Why is owned_by of stale-jobs believed?": ".* owned by of stale-jobs = “Dana”",
        "What are the dependencies of stale-jobs?": "dependsOn .* db, from scanner.$",
        "What conflicts with stale-jobs?": "conflicts with .* cron, from scanner.$",
        "What is the error rate of stale-jobs?": "error rate .* 2, from scanner.$",
        "Why is the rate of stale-jobs believed?": "That could mean “error rate” or “request rate”.",
        "Why is the latency of stale-jobs believed?": "I could not match “latency”",
        "Who is in charge of stale-jobs?": "scanner is in charge",
    }
    assert list_wrong_answers(open_tenant.caller, patterns) == []


def test_a_follow_up_keeps_the_subject_of_a_question_about_one_predicate(open_tenant):
    open_tenant.add_agent("scanner").send_report("api", {"owned_by": "Dana", "port": 80})
    session = open_tenant.ask_assistant("Who owns api?")["session"]
    follow_up = open_tenant.ask_assistant("And its port?", session=session)
    assert follow_up["answer"].startswith("port of api = 80")
    assert follow_up["changes"] == []


def test_word_forms_share_a_stem_and_unrelated_words_do_not():
    groups = ["own owns owned owner ownership", "mitigate mitigating mitigation", "stop stopped", "missing", "mission"]
    stems = [{stem_word(word) for word in group.split()} for group in groups]
    assert [len(group_stems) for group_stems in stems] == [1] * len(groups)
    assert len(set.union(*stems)) == len(groups)
