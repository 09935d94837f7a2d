"""Access control: tokens, roles, non-members, invitation links and Django admin."""

import re
import time

import pytest
from django.conf import settings
from django.contrib.auth.models import User
from django.test import Client as DjangoClient
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from approvals import urls as inbox_urls
from exercises import urls as exercise_urls
from memory.accounts import accounts
from memory.accounts.models import Membership, Tenant, Token
from memory.services.tenants import read_built_in_policy
from memory.views import urls as page_urls
from tests.support.api_client import parse_error

PASSWORD = "correct horse battery"


@pytest.fixture
def superuser_browser(server_url):
    browser = DjangoClient(headers={"host": "localhost"})
    browser.force_login(User.objects.get_or_create(username="root", is_staff=True, is_superuser=True)[0])
    return browser


def connect_websocket(harness, name, origin=None):
    cookie = harness.create_browser(name).cookies[settings.SESSION_COOKIE_NAME]
    address = f"{harness.url.replace('http', 'ws')}/ws/{harness.tenant.slug}/"
    headers = {"Cookie": f"{cookie.key}={cookie.value}"}
    return connect(address, origin=origin or harness.url, additional_headers=headers, proxy=None)


def test_a_token_is_shown_once_stored_hashed_and_rejected_within_a_second_of_disabling(
    rescue_tenant, superuser_browser
):
    response = superuser_browser.post(
        "/admin/access/token/add/", {"tenant": rescue_tenant.tenant.pk, "agent": "drone", "role": "team"}
    )
    [secret] = re.findall(r"cordon_[\w-]{40,}", response.text)
    token, drone = Token.objects.get(tenant=rescue_tenant.tenant, agent="drone"), rescue_tenant.create_client(secret)
    assert secret not in str(vars(token)) + superuser_browser.get(f"/admin/access/token/{token.pk}/change/").text
    assert drone.send_claim("A-1", "missing", 1)["status"] == "active"
    superuser_browser.post("/admin/access/token/", {"action": "disable", "_selected_action": token.pk})
    time.sleep(1)
    assert (
        parse_error(drone.get("/beliefs")) == parse_error(drone.post("/reports", json={})) == (401, "unauthenticated")
    )


def test_a_non_member_gets_404_on_every_page_and_403_on_the_websocket(make_tenant):
    harness = make_tenant()
    make_tenant().add_member("outsider", "admin")
    browser = harness.create_browser("outsider")
    for route in [*inbox_urls.urlpatterns, *page_urls.urlpatterns, *exercise_urls.urlpatterns]:
        path = f"/t/{harness.tenant.slug}/{re.sub('<.*?>', 'x', str(route.pattern))}"
        assert (browser.get(path).status_code, browser.post(path).status_code) in [(404, 404), (405, 404)]
    for name, origin in [("outsider", None), ("chief", "http://elsewhere.invalid")]:
        with pytest.raises(InvalidStatus, match="403"):
            connect_websocket(harness, name, origin)


def test_a_member_is_pushed_each_new_seq_until_removed(open_tenant):
    open_tenant.add_member("deputy")
    agent = open_tenant.add_agent("a")
    with connect_websocket(open_tenant, "deputy") as websocket:
        websocket.recv(10)
        seq = agent.send_report("s", {"p": "secret"})["seq"]
        assert any(websocket.recv(10) == f'{{"seq": {seq}}}' for _ in range(5))
        Membership.objects.filter(tenant=open_tenant.tenant, user__username="deputy").delete()
        agent.send_report("s", {"p": "more"})
        with pytest.raises(ConnectionClosed):
            websocket.recv(10)


def test_a_viewer_sees_the_inbox_and_cannot_decide_from_it(rescue_tenant):
    rescue_tenant.add_member("onlooker", "viewer")
    rescue_tenant.add_agent("t").send_claim("C-5", "live_victims", 2)
    page, [approval] = rescue_tenant.get_page(name="onlooker"), rescue_tenant.list_pending_approvals()
    assert "2 people may be alive" in page
    assert 'value="approve"' not in page
    path = f"/t/{rescue_tenant.tenant.slug}/approvals/{approval['id']}/decision/"
    assert (
        rescue_tenant.create_browser("onlooker")
        .post(path, {"decision": "approve", "version": rescue_tenant.seq})
        .status_code
        == 403
    )


def test_an_invitation_sets_a_password_once(rescue_tenant, superuser_browser):
    invitation = {"person": "newcomer", "tenant": rescue_tenant.tenant.pk, "role": "coordinator"}
    [link] = re.findall(
        r"/accounts/invitation/[\w/-]+", superuser_browser.post("/admin/access/membership/add/", invitation).text
    )
    guest_browser = DjangoClient(headers={"host": "localhost"})
    response = guest_browser.post(link, {"new_password1": PASSWORD, "new_password2": PASSWORD}, follow=True)
    assert response.redirect_chain[-1][0] == rescue_tenant.tenant.get_absolute_url()
    second_browser = DjangoClient(headers={"host": "localhost"})
    assert "new_password1" not in second_browser.get(link, follow=True).text
    assert second_browser.post("/accounts/login/", {"login": "newcomer", "password": "wrong"}).status_code == 200
    assert second_browser.post("/accounts/login/", {"login": "newcomer", "password": PASSWORD}).status_code == 302


def test_admin_creates_a_password_reset_link(rescue_tenant, superuser_browser):
    form = {"action": "make_password_links", "_selected_action": accounts.find_or_build_user("chief").pk}
    link = re.findall(r"/accounts/set-password/[\w/-]+", superuser_browser.post("/admin/auth/user/", form).text)[0]
    assert "new_password1" in DjangoClient(headers={"host": "localhost"}).get(link, follow=True).text


def test_admin_creates_a_tenant_that_the_switcher_then_offers(superuser_browser):
    for slug in ("flood", "storm"):
        assert (
            superuser_browser.post("/admin/access/tenant/add/", {"slug": slug, "built_in": "rescue"}).status_code == 302
        )
    assert 'href="/t/storm/"' in superuser_browser.get("/t/flood/").text
    response = superuser_browser.post(
        "/admin/access/tenant/add/", {"slug": "fire", "built_in": "open", "policy": "colour = 1"}
    )
    assert "colour" in response.context["errors"][0][0]
    assert not Tenant.objects.filter(slug="fire").exists()


def test_admin_edits_a_policy_and_archives_a_tenant(rescue_tenant, superuser_browser):
    team, original_policy = rescue_tenant.add_agent("t"), read_built_in_policy("rescue")
    team.send_claim("A-1", "use", "school")

    def save_policy(policy, **fields):
        form = {
            "policy": policy,
            "initial-policy": original_policy,
            "memberships-TOTAL_FORMS": 0,
            "memberships-INITIAL_FORMS": 0,
        }
        return superuser_browser.post(f"/admin/access/tenant/{rescue_tenant.tenant.pk}/change/", form | fields)

    assert "facts about use" in save_policy(original_policy.replace("[predicates.use]", "")).text
    assert save_policy(original_policy + "[predicates.dogs]\r\n").status_code == 302
    assert save_policy(original_policy.replace("\n", "\r\n"), archived="on").status_code == 302
    assert "dogs" in rescue_tenant.caller.create_reader().policy.predicates
    assert rescue_tenant.create_browser().get(rescue_tenant.tenant.get_absolute_url()).status_code == 404
    time.sleep(1)
    assert parse_error(team.get("/beliefs")) == (401, "unauthenticated")
