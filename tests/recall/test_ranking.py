"""What recall ranks first."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from bench.locomo import build_memory_report
from bench.seed_data import send_in_batches
from memory.services.recall.periods import parse_period
from memory.services.schemas import to_datetime
from tests.recall.helpers import recall_texts, remember

DAY_MINUTES = 24 * 60


def test_each_question_finds_its_memory_first(agent):
    answers = {
        "Who bought the generators?": "Procurement will buy a generator.",
        "What is plan B?": "Plan B is the ferry.",
        "What is plan A?": "Plan A is the bridge.",
        "err4012": "ERR-4012 means a declined card.",
        "cafe in Zurich": "The café in Zürich has a radio.",
        "payment timeout": "PaymentService has a 30 s timeout.",
        "数据库的端口是多少": "生产数据库使用端口5432",
        "会議室はどこですか": "会議室は三階にあります",
        "โรงพยาบาลอยู่ที่ไหน": "โรงพยาบาลอยู่ใกล้สะพาน",
        "Где генераторы?": "Генератор стоит на складе.",
    }
    for text in answers.values():
        remember(agent, text)
    assert {question: recall_texts(agent, question)[0] for question in answers} == answers


def test_a_phrase_outranks_the_same_words_apart(agent):
    remember(agent, "The water tower is near the main road.")
    remember(agent, "The road is near the water main tower.")
    remember(agent, "The main tower is near the road water.")
    assert recall_texts(agent, "water main")[0] == "The road is near the water main tower."


def test_the_next_memory_of_a_subject_is_recalled_but_not_of_the_default_subject(agent):
    for subject in ("chat", None):
        fields = {"subject": subject} if subject else {}
        remember(agent, f"Which font, {subject}?", **fields)
        remember(agent, "Unrelated.", subject="other")
        remember(agent, f"Garamond, {subject}.", **fields)
    assert recall_texts(agent, "font")[2:] == ["Garamond, chat."]


def test_memories_that_only_share_the_subject_do_not_outrank_its_matching_belief(agent):
    for index in range(5):
        remember(agent, f"Error {index} is retried.", subject="checkout")
        agent.send_claim(f"service{index}", "owner", "ops")
    agent.send_claim("checkout", "owner", "payments")
    assert recall_texts(agent, "Who owns checkout?")[0] == "checkout owner: payments"


def test_a_link_leads_to_the_beliefs_of_another_subject_in_both_directions(agent):
    for index in range(20):
        agent.send_claim(f"service{index}", "owner", f"team{index}")
    agent.send_claim("checkout", "depends_on", ["service3"])
    assert "service3 owner: team3" in recall_texts(agent, "Who owns what checkout depends on?", limit=2)
    agent.send_claim("checkout", "language", "Python")
    assert "checkout language: Python" in recall_texts(agent, "Which language depends on service3?", limit=3)


def test_a_date_in_the_question_prefers_memories_of_that_time(open_tenant, agent):
    for days, text in [(40, "Deployed billing."), (1, "Deployed search."), (0, "Deployed mail.")]:
        remember(agent, text, observed_at=open_tenant.format_time(-days * DAY_MINUTES))
    date = open_tenant.format_time(-40 * DAY_MINUTES)[:10]
    assert recall_texts(agent, f"What was deployed on {date}?")[0] == "Deployed billing."
    assert recall_texts(agent, "What happened yesterday?")[0] == "Deployed search."


@pytest.mark.parametrize(
    ("question", "first_day", "day_count"),
    [
        ("on 8 May, 2023", "2023-05-08", 1),
        ("on May 3rd 2023", "2023-05-03", 1),
        ("the 2nd of Dec", "2026-12-02", 1),
        ("in Feb 2024", "2024-02-01", 29),
        ("during March", "2026-03-01", 31),
        ("in 2025", "2025-01-01", 365),
        ("yesterday", "2027-01-08", 1),
        ("3 days ago", "2027-01-06", 1),
        ("last week", "2026-12-28", 7),
        ("this month", "2027-01-01", 31),
    ],
)
def test_a_period_is_read_in_the_tenant_time_zone(question, first_day, day_count):
    zone = ZoneInfo("Asia/Kathmandu")
    times = parse_period(question, datetime(2027, 1, 9, 0, 30, tzinfo=zone)).times
    assert to_datetime(times.start) == datetime.fromisoformat(first_day).replace(tzinfo=zone)
    assert len(times) == day_count * DAY_MINUTES * 60_000


@pytest.mark.parametrize("question", ["May I march on?", "port 2023", "error 2023-99", "the last weekend"])
def test_other_words_are_no_period(question):
    assert not parse_period(question, to_datetime(0)).times


def test_common_words_find_the_memory_that_has_them_all_and_the_newest(agent):
    words = ["amber", "birch", "cedar"]
    texts = [f"{words[index % 3]} {words[(index + index // 3 % 2) % 3]} n{index}" for index in range(1200)]
    texts[600] = "amber birch cedar"
    send_in_batches(agent, (build_memory_report(str(n), "cordon:memories", text) for n, text in enumerate(texts)))
    assert recall_texts(agent, "cedar amber birch")[0] == "amber birch cedar"
    remember(agent, "amber amber amber")
    assert recall_texts(agent, "amber")[0] == "amber amber amber"
