"""A declared rest ends at later contact, and a late or duplicate check-in does not restart it."""

import pytest


@pytest.fixture
def team(rescue_tenant):
    team = rescue_tenant.add_agent("team")
    team.acquire_lease("C-5")
    rescue_tenant.advance_clock(1)
    return team


def send_check_in(team, **fields):
    return team.post_json("/leases/check-in", subject="C-5", epoch=1, **fields)


def get_rest_until(tenant):
    return tenant.admin_client.list_items("/leases")[0]["rest_until"]


@pytest.mark.parametrize("is_dated", [True, False])
@pytest.mark.parametrize("contact_kind", ["check-in", "report"])
def test_a_duplicate_check_in_does_not_restart_a_rest(rescue_tenant, team, is_dated, contact_kind):
    rest = {
        "rest_until": rescue_tenant.format_time(360),
        "observed_at": rescue_tenant.format_time() if is_dated else None,
    }
    assert not send_check_in(team, **rest)["ignored"]
    rescue_tenant.advance_clock(10)
    send_check_in(team) if contact_kind == "check-in" else team.send_claim("C-5", "missing", 1, epoch=1)
    rescue_tenant.advance_clock(1)
    assert send_check_in(team, **rest)["ignored"]
    rescue_tenant.advance_clock(60)
    assert rescue_tenant.list_leases("C-5") == [("team", 1, "red")]
    assert rescue_tenant.list_alerts() == [("silent", True)]


def test_a_rest_older_than_the_last_contact_is_ignored(rescue_tenant, team):
    rescue_tenant.advance_clock(10)
    send_check_in(team)
    assert send_check_in(team, rest_until=rescue_tenant.format_time(360), observed_at=rescue_tenant.format_time(-5))[
        "ignored"
    ]
    assert get_rest_until(rescue_tenant) is None


def test_an_older_check_in_or_report_does_not_end_a_rest(rescue_tenant, team):
    rescue_tenant.advance_clock(10)
    send_check_in(team, rest_until=(rest_until := rescue_tenant.format_time(360)))
    send_check_in(team, observed_at=rescue_tenant.format_time(-5))
    team.send_claim("C-5", "missing", 1, epoch=1, observed_at=rescue_tenant.format_time(-5))
    assert get_rest_until(rescue_tenant) == rest_until


def test_a_new_id_declares_the_same_rest_again(rescue_tenant, team):
    send_check_in(team, rest_until=(rest_until := rescue_tenant.format_time(360)), id="first")
    team.send_claim("C-5", "missing", 1, epoch=1)
    assert get_rest_until(rescue_tenant) is None
    send_check_in(team, rest_until=rest_until, id="second")
    assert get_rest_until(rescue_tenant) == rest_until


@pytest.mark.parametrize("contact_kind", ["check-in", "report"])
def test_late_contact_that_ends_a_rest_raises_an_overdue_silence_alert(rescue_tenant, team, contact_kind):
    send_check_in(team, rest_until=rescue_tenant.format_time(360))
    rescue_tenant.advance_clock(200)
    observed_at = rescue_tenant.format_time(-190)
    send_check_in(team, observed_at=observed_at) if contact_kind == "check-in" else team.send_report(
        "C-5", {"missing": 1}, observed_at=observed_at
    )
    rescue_tenant.advance_clock(0)
    assert rescue_tenant.list_alerts() == [("silent", True)]


def test_a_heartbeat_does_not_end_a_rest_but_an_earlier_queued_report_does(open_tenant):
    agent = open_tenant.add_agent("a")
    agent.acquire_lease("C-5")
    send_check_in(agent, rest_until=open_tenant.format_time(60))
    open_tenant.advance_clock(2)
    send_check_in(agent, automatic=True)
    assert get_rest_until(open_tenant) is not None
    agent.send_claim("C-5", "p", 1, epoch=1, observed_at=open_tenant.format_time(-1))
    assert get_rest_until(open_tenant) is None


def test_the_radio_log_warns_when_a_rest_is_older_than_the_last_contact(rescue_tenant, team):
    rescue_tenant.advance_clock(10)
    send_check_in(team)
    response = rescue_tenant.submit_form("radio/enter/", team="team", minutes_ago="5", rest_minutes="60")
    assert "The rest is not recorded" in response["HX-Trigger"]
    assert get_rest_until(rescue_tenant) is None
