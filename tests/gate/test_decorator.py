"""`@cordon.gate`: arguments, lost responses and interruption."""

import asyncio
import signal
import subprocess
import threading
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from pathlib import Path

import anyio
import pytest
from pydantic import BaseModel, Field

from cordon_client import AsyncCordon, Cordon, Denied, Refused, verify_grant
from tests.gate.helpers import (
    approve_call,
    intercept_responses,
    list_approvals,
    list_statuses,
    run_python,
    wait_for_outcome,
    wait_for_pending,
)
from tests.gate.refund_tool import list_refunds, refund
from tests.support.api_client import assert_ok
from tests.support.instance import wait_until

WAITING_SCRIPT = """
from cordon_client import Cordon
from tests.gate.refund_tool import refund
Cordon().gate(refund)("1", 100)
"""


class Address(BaseModel):
    city: str


@dataclass
class Parcel:
    weight: Decimal


def test_rules_see_defaults_and_keywords_but_not_excluded_arguments(tenant, cordon):
    class Shop:
        @cordon.gate(name="refund", subject="order/{order_id}", exclude=["connection"])
        def pay_back(self, order_id, /, connection, *tags, amount=5, **options):
            return self, order_id, connection, tags, amount, options

    shop, connection = Shop(), object()
    assert shop.pay_back(7, connection, "a", note="b") == (shop, 7, connection, ("a",), 5, {"note": "b"})
    [approval] = list_approvals(tenant)
    assert approval["subject"] == "order/7"
    assert approval["action"] == {"tool": "refund", "args": {"order_id": 7, "tags": ["a"], "amount": 5, "note": "b"}}


def test_a_rule_reads_the_reports_that_were_queued_before_the_call(cordon):
    @cordon.gate(subject=lambda service: f"service/{service}", timeout=0)
    def deploy(service):
        return "deployed"

    with pytest.raises(Denied):
        deploy("api")
    cordon.report("service/api", {"tests": "green"})
    assert deploy("api") == "deployed"


def test_edited_arguments_are_converted_and_the_others_are_the_original_objects(tenant, cordon, pool):
    @cordon.gate
    def ship(parcel: Parcel, address: Address, day: date, path: Path, labels: list[str], fragile):
        return parcel, address, day, path, labels, fragile

    labels = ["gift"]
    future = pool.submit(ship, Parcel(Decimal(1)), Address(city="Oslo"), date(2027, 1, 1), Path("a"), labels, 1)
    edits = {"parcel": {"weight": "2.5"}, "address": {"city": "Rome"}, "day": "2027-02-02", "path": "b"}
    approve_call(tenant, edits | {"labels": ["gift"], "fragile": True})
    *converted, received_labels, fragile = future.result()
    assert converted == [Parcel(Decimal("2.5")), Address(city="Rome"), date(2027, 2, 2), Path("b")]
    assert received_labels is labels
    assert fragile is True


@pytest.mark.parametrize(
    ("edited_args", "cause"),
    [
        ({"order_id": 1, "amount": 80}, "`order_id`: Expected `str`"),
        ({"amount": 80}, "`order_id` is required"),
        ({"order_id": "1", "amount": 80, "tip": 1}, "`tip` is not an editable argument"),
        ({"order_id": "1", "amount": 80, "express": False}, "`express` is not an editable argument"),
    ],
)
def test_an_edit_that_does_not_match_the_signature_is_denied(tenant, cordon, pool, edited_args, cause):
    future = pool.submit(cordon.gate(exclude=["express"])(refund), "1", 100)
    approve_call(tenant, edited_args)
    with pytest.raises(Denied, match=cause):
        future.result()
    assert cause in wait_for_outcome(tenant)["outcome_note"]
    assert list_refunds() == []


def test_an_argument_that_is_mutated_during_the_wait_does_not_run(tenant, cordon, pool):
    paths, deleted_paths = ["cache"], []
    future = pool.submit(cordon.gate(name="delete")(lambda paths: deleted_paths.extend(paths)), paths)
    wait_for_pending(tenant)
    paths.append("database")
    approve_call(tenant)
    with pytest.raises(Denied, match="mutated"):
        future.result()
    assert deleted_paths == []
    assert wait_for_outcome(tenant)["outcome"] == "failed"


@pytest.mark.parametrize("order_id", [object(), float("nan"), "\ud800"], ids=["object", "nan", "surrogate"])
def test_an_argument_with_no_json_form_is_denied(cordon, order_id):
    with pytest.raises(Denied, match="`order_id` cannot be converted to JSON"):
        cordon.gate(refund)(order_id, 1)
    assert list_refunds() == []


@pytest.mark.parametrize("options", [{"exclude": ["pasword"]}, {"subject": "order/{id}"}])
def test_an_unknown_parameter_name_is_rejected_when_decorating(cordon, options):
    with pytest.raises(ValueError, match="not parameters of refund"):
        cordon.gate(**options)(refund)


def test_a_refused_request_is_denied(tenant, cordon):
    tenant.admin_client.post_json("/agents/pause", agent="bot")
    with pytest.raises(Denied, match="paused"):
        cordon.gate(refund)("1", 1)
    assert list_refunds() == []


def test_a_generator_reports_its_outcome_after_its_last_item(tenant, cordon):
    @cordon.gate(name="refund")
    def refund_in_steps(amount):
        yield amount
        raise RuntimeError("x" * 30_000)

    steps = refund_in_steps(1)
    assert next(steps) == 1
    with pytest.raises(RuntimeError):
        next(steps)
    assert wait_for_outcome(tenant)["outcome_note"].startswith("RuntimeError: xxx")


def test_an_async_generator_is_gated(tenant, cordon):
    @cordon.gate(name="refund")
    async def refund_in_steps(amount):
        yield amount

    async def collect_steps(amount):
        return [step async for step in refund_in_steps(amount)]

    assert asyncio.run(collect_steps(1)) == [1]
    assert wait_for_outcome(tenant)["outcome"] == "succeeded"
    with pytest.raises(Denied):
        asyncio.run(collect_steps(10_000))


def test_a_call_whose_response_was_lost_runs_once(token, proxy):
    duplicate_flags = []

    def record_response(response):
        duplicate_flags.append(response.json()["duplicate"])
        proxy.mode = "up"

    proxy.mode = "drop_response"
    intercept_responses(proxy, record_response)
    with Cordon(proxy.url) as cordon:
        assert cordon.gate(refund)("1", 20) == "Refunded 20"
    assert duplicate_flags == [False, True]
    assert list_refunds() == [("1", 20)]


def test_a_withdrawal_is_sent_after_an_outage(tenant, token, proxy):
    intercept_responses(proxy, lambda response: setattr(proxy, "mode", "down"))
    with Cordon(proxy.url) as cordon:
        with pytest.raises(Denied, match="unreachable"):
            cordon.gate(timeout=0.2)(refund)("1", 100)
        assert list_statuses(tenant) == ["pending"]
        proxy.mode = "up"
    assert list_statuses(tenant) == ["void"]


@pytest.mark.parametrize(("amount", "status", "outcome"), [(100, "void", None), (20, "executed", "failed")])
def test_cancellation_during_the_first_request_leaves_no_usable_approval(tenant, token, proxy, amount, status, outcome):
    request_arrived, call_cancelled = threading.Event(), threading.Event()
    intercept_responses(proxy, lambda response: request_arrived.set() or call_cancelled.wait(30))

    async def cancel_call():
        async with AsyncCordon(proxy.url) as cordon:

            @cordon.gate(name="refund")
            async def refund_async(amount):
                refund("1", amount)

            async with anyio.create_task_group() as task_group:
                task_group.start_soon(refund_async, amount)
                await asyncio.to_thread(request_arrived.wait, 30)
                task_group.cancel_scope.cancel()
                asyncio.get_running_loop().call_later(0.1, call_cancelled.set)
            return list_approvals(tenant)

    [approval] = asyncio.run(cancel_call())
    assert (approval["status"], approval["outcome"]) == (status, outcome)
    assert list_refunds() == []


def test_ctrl_c_withdraws_the_call(tenant, token):
    with run_python("-c", WAITING_SCRIPT, stderr=subprocess.PIPE) as process:
        wait_for_pending(tenant)
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=30)[1].endswith("KeyboardInterrupt\n")
    assert list_statuses(tenant) == ["void"]


def test_closing_the_client_withdraws_a_waiting_call(tenant, cordon, pool):
    future = pool.submit(cordon.gate(refund), "1", 100)
    wait_for_pending(tenant)
    cordon.close()
    assert list_statuses(tenant) == ["void"]
    assert isinstance(future.exception(30), Denied)


def test_a_grant_names_the_rule_that_allowed_its_call(tenant, cordon):
    answer = cordon.post("/tool-calls", id="1", tool="refund", args={"amount": 1})
    assert verify_grant(answer["grant"], url=tenant.url, tenant=tenant.tenant.slug).rule == "small"


def test_a_proposal_needs_no_basis_and_can_be_withdrawn(cordon):
    proposal = cordon.propose("database", {"drop": "logs"})
    assert proposal.withdraw("No longer needed.").status == "void"
    assert proposal.wait().void_cause == "cancelled"


def test_only_the_named_executor_can_execute_a_proposal(tenant, cordon):
    tenant.add_agent("operator")
    proposal = cordon.propose("database", {"drop": "logs"}, executor="operator")
    assert_ok(tenant.admin_client.decide_approval(wait_until(tenant.list_pending_approvals)[0]))
    with cordon.lease("database") as lease, pytest.raises(Refused, match="not_the_executor"):
        lease.execute(proposal.wait()).__enter__()


class Payment(BaseModel):
    amount: int
    dry_run: bool = Field(False, exclude=True)


@pytest.mark.parametrize(
    ("payment", "edited_args", "cause"),
    [
        (Payment(amount=9), {"account": "b", "payment": {"amount": 9}}, "changes the subject to account/b"),
        (Payment(amount=9, dry_run=True), {"account": "a", "payment": {"amount": 5}}, "does not hold all of it"),
    ],
)
def test_an_edit_with_an_unreviewed_side_effect_does_not_run(tenant, cordon, pool, payment, edited_args, cause):
    @cordon.gate(subject="account/{account}")
    def pay(account: str, payment: Payment):
        pytest.fail("The tool ran.")

    future = pool.submit(pay, "a", payment)
    approve_call(tenant, edited_args)
    with pytest.raises(Denied, match=cause):
        future.result()
    assert wait_for_outcome(tenant)["outcome"] == "failed"


def test_the_outcome_of_a_returned_coroutine_is_reported_when_it_ends(tenant, cordon):
    async def fail_refund():
        raise ValueError("Card expired")

    with pytest.raises(ValueError, match="Card expired"):
        asyncio.run(cordon.gate(name="refund")(lambda amount: fail_refund())(1))
    assert wait_for_outcome(tenant)["outcome"] == "failed"
