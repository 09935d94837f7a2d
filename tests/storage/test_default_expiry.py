"""An action that 0.1.0 approved without an expiry has no indexed deadline, but the sweep must still expire it."""

import pytest

from memory.domain.approvals.changes import ApprovalClosed
from memory.domain.approvals.records import DEFAULT_APPROVED_ACTION_MS, Approval
from memory.services.timeout_sweep import sweep_timeouts

POLICY = "[roles.team]\n[predicates.p]"


def approve_without_expiry(harness):
    proposal = harness.add_agent("a").post_json("/proposals", id="1", subject="s", action={"do": "it"}, based_on=[])
    change = ApprovalClosed(proposal["approval"], "approved")
    harness.caller.commit(lambda transaction: transaction.record_change(change))
    return change.approval


@pytest.mark.parametrize(("minutes", "expected"), [(14, "approved"), (15, "expired")])
def test_the_sweep_logs_the_default_expiry(make_tenant, minutes, expected):
    harness = make_tenant(POLICY)
    approval_id = approve_without_expiry(harness)
    harness.advance_clock(minutes)
    assert harness.caller.create_reader().require_record(Approval, approval_id).status == expected


def test_the_next_sweep_is_scheduled_for_the_default_expiry(make_tenant):
    harness = make_tenant(POLICY, live=True)
    approve_without_expiry(harness)
    assert 0 < (sweep_timeouts(harness.tenant.build_caller()) or 0) <= DEFAULT_APPROVED_ACTION_MS
