"""Invitations, stale forms in Django admin, the access audit log, and name conflicts."""

import html
import re
from datetime import timedelta
from secrets import token_hex

import pytest
from django.contrib.auth.models import User
from django.test import Client as Browser
from django.utils import timezone

from memory import tasks
from memory.accounts import audit_outbox, members
from memory.accounts.models import PendingAccessChange, Token
from memory.domain.errors import ConflictError
from memory.services.tenants import read_built_in_policy
from tests.accounts.test_access import (
    PASSWORD,
    superuser_browser,  # noqa: F401
)
from tests.support.api_client import assert_ok, parse_error
from tests.support.harness import get_or_create_user

PASSWORD_FIELDS = {"new_password1": PASSWORD, "new_password2": PASSWORD}


@pytest.fixture
def username():
    return f"{token_hex(4)}@example.org"


def create_browser():
    return Browser(headers={"host": "localhost"})


def invite_member(tenant, username, role="coordinator", inviter="chief"):
    page = tenant.submit_form("settings/member/", as_user=inviter, person=username, role=role).text
    return re.search(r"/accounts/invitation/[\w/-]+", page)[0]


def can_open_tenant(browser, tenant):
    return browser.get(tenant.tenant.get_absolute_url()).status_code == 200


def list_access_actions(tenant):
    changes = (change for event in tenant.admin_client.list_items("/events") for change in event["changes"])
    return [change["action"] for change in changes if change["change"] == "access.changed"]


def test_registering_a_username_through_one_tenant_gives_no_access_to_another(rescue_tenant, open_tenant, username):
    (first_registrant := create_browser()).post(invite_member(rescue_tenant, username), PASSWORD_FIELDS)
    link = invite_member(open_tenant, username)
    assert can_open_tenant(first_registrant, rescue_tenant)
    assert not can_open_tenant(first_registrant, open_tenant)

    invitee = create_browser()
    assert "is taken" in invitee.post(link, PASSWORD_FIELDS | {"username": username.upper()}).text
    invitee.post(link, PASSWORD_FIELDS | {"username": f"real-{username}"})
    assert can_open_tenant(invitee, open_tenant)
    assert not can_open_tenant(invitee, rescue_tenant)
    assert not can_open_tenant(first_registrant, open_tenant)


def test_an_existing_account_joins_by_posting_to_the_link(rescue_tenant, username):
    (invitee := create_browser()).force_login(get_or_create_user(username))
    link = invite_member(rescue_tenant, username, "viewer")
    assert f"Join as {username}" in invitee.get(link).text
    assert not can_open_tenant(invitee, rescue_tenant)
    assert rescue_tenant.create_browser().post(link).status_code == 409
    invitee.post(link)
    assert rescue_tenant.tenant.memberships.get(user__username=username).role == "viewer"
    assert invitee.get(link).status_code == 404


@pytest.mark.parametrize("invalidation", ["replaced", "withdrawn", "expired", "inviter demoted", "inviter removed"])
def test_an_invalidated_invitation_link_returns_404(rescue_tenant, username, invalidation):
    rescue_tenant.add_member("deputy", "admin")
    link = invite_member(rescue_tenant, username, inviter="deputy")
    assert "New link" in rescue_tenant.get_page("settings/")
    match invalidation:
        case "replaced":
            assert create_browser().get(invite_member(rescue_tenant, username.upper())).status_code == 200
        case "withdrawn":
            rescue_tenant.submit_form("settings/member/", person=username, role="none")
        case "expired":
            rescue_tenant.tenant.invitations.update(expires=timezone.now() - timedelta(seconds=1))
        case _:
            rescue_tenant.submit_form(
                "settings/member/", person="deputy", role="none" if "removed" in invalidation else "viewer"
            )
    assert create_browser().post(link, PASSWORD_FIELDS).status_code == 404
    assert not User.objects.filter(username=username).exists()


@pytest.mark.parametrize("has_other_tenant", [False, True])
def test_a_member_who_never_signed_in_gets_a_link_that_opens_no_other_tenant(
    rescue_tenant, open_tenant, username, has_other_tenant
):
    for tenant in [rescue_tenant, open_tenant][: 1 + has_other_tenant]:
        members.grant_role(get_or_create_user(username), tenant.tenant, "viewer", "root")
    link, invitee = invite_member(rescue_tenant, username), create_browser()
    assert ("is taken" in invitee.get(link).text) == has_other_tenant
    invitee.post(link, PASSWORD_FIELDS | {"username": f"new-{username}"})
    assert can_open_tenant(invitee, rescue_tenant)
    assert not can_open_tenant(invitee, open_tenant)


def load_form(browser, path):
    """Return the fields of the admin form at `path` as a browser would submit them unchanged."""
    response = browser.get(path)
    inlines = [inline.formset for inline in response.context["inline_admin_formsets"]]
    forms = [
        response.context["adminform"].form,
        *(form for formset in inlines for form in [formset.management_form, *formset]),
    ]
    fields = {field.html_name: field.value() for form in forms for field in form if field.value() not in (None, False)}
    state = html.unescape(re.search(r'name="loaded_state" value="([^"]*)"', response.text)[1])
    return fields | {"loaded_state": state, "initial-policy": fields.get("policy", "")}


@pytest.mark.parametrize("change", ["role", "removal", "policy"])
def test_a_stale_tenant_form_is_refused_and_names_the_change(rescue_tenant, superuser_browser, change):  # noqa: F811
    rescue_tenant.add_member("deputy", "admin")
    path = f"/admin/access/tenant/{rescue_tenant.tenant.pk}/change/"
    stale_form = load_form(superuser_browser, path)
    if change == "policy":
        assert_ok(
            rescue_tenant.admin_client.put(
                "/policy", json={"toml": read_built_in_policy("rescue") + "[predicates.dogs]\n"}
            )
        )
    else:
        rescue_tenant.submit_form("settings/member/", person="deputy", role="viewer" if change == "role" else "none")
    seq = rescue_tenant.seq
    response = superuser_browser.post(
        path, stale_form | {"name": "Renamed", "policy": stale_form["policy"] + "# My edit\n"}
    )
    assert response.status_code == 409
    assert rescue_tenant.seq == seq
    assert [label for label, *_ in response.context["changes"]] == ["policy" if change == "policy" else "member deputy"]
    assert "# My edit" in response.text
    assert ("+[predicates.dogs]" in response.text) == (change == "policy")
    assert superuser_browser.post(path, load_form(superuser_browser, path) | {"name": "Renamed"}).status_code == 302
    assert rescue_tenant.seq == seq


def test_a_stale_form_enables_no_token_and_no_account(rescue_tenant, superuser_browser, username):  # noqa: F811
    rescue_tenant.add_agent("drone")
    token, user = Token.objects.get(tenant=rescue_tenant.tenant, agent="drone"), get_or_create_user(username)
    paths = [f"/admin/access/token/{token.pk}/change/", f"/admin/auth/user/{user.pk}/change/"]
    forms = [load_form(superuser_browser, path) for path in paths]
    rescue_tenant.submit_form("connect/change/", name="drone", action="disable")
    assert superuser_browser.post(paths[1], forms[1] | {"is_active": ""}).status_code == 302
    assert [superuser_browser.post(path, form).status_code for path, form in zip(paths, forms, strict=True)] == [
        409,
        409,
    ]


def test_every_change_of_access_is_logged_and_shown(rescue_tenant, superuser_browser, username):  # noqa: F811
    create_browser().post(invite_member(rescue_tenant, username), PASSWORD_FIELDS)
    rescue_tenant.submit_form("settings/member/", person=username, role="viewer")
    rescue_tenant.add_agent("drone")
    rescue_tenant.submit_form("connect/change/", name="drone", action="replace")
    tokens = Token.objects.filter(tenant=rescue_tenant.tenant, agent="drone")
    superuser_browser.post(
        "/admin/access/token/", {"action": "delete_selected", "post": "yes", "_selected_action": tokens[0].pk}
    )
    user_path = f"/admin/auth/user/{get_or_create_user(username).pk}/change/"
    superuser_browser.post(user_path, load_form(superuser_browser, user_path) | {"is_active": ""})
    path = f"/admin/access/tenant/{rescue_tenant.tenant.pk}/change/"
    superuser_browser.post(path, load_form(superuser_browser, path) | {"archived": "on"})
    index = [member.user.username for member in rescue_tenant.tenant.memberships.all()].index(username)
    superuser_browser.post(
        path, load_form(superuser_browser, path) | {"archived": "", f"memberships-{index}-DELETE": "on"}
    )
    assert list_access_actions(rescue_tenant) == [
        *("invited", "joined", "role_changed", "token_disabled", "token_issued", "token_deleted"),
        *("account_disabled", "archived", "unarchived", "member_removed"),
    ]
    page = rescue_tenant.get_page("audit/", kind="access")
    assert f"Changed the role of {username} to viewer." in page
    assert "Added the agent" not in page


def test_setting_a_members_password_or_privileges_is_logged(rescue_tenant, superuser_browser, username):  # noqa: F811
    rescue_tenant.add_member(username)
    path = f"/admin/auth/user/{get_or_create_user(username).pk}/"
    superuser_browser.post(f"{path}change/", load_form(superuser_browser, f"{path}change/") | {"is_superuser": "on"})
    for password in ("short", PASSWORD):
        superuser_browser.post(
            f"{path}password/", {"password1": password, "password2": password, "usable_password": "true"}
        )
    assert list_access_actions(rescue_tenant) == ["privileges_changed", "password_set"]


def test_a_removal_during_an_outage_takes_effect_and_is_logged_once_afterwards(rescue_tenant, settings):
    rescue_tenant.add_member("deputy")
    url, settings.FALKORDB_URL = settings.FALKORDB_URL, f"unix://{settings.DATA_DIR}/missing.sock"
    members.remove_member(rescue_tenant.tenant.memberships.get(user__username="deputy"), "chief")
    settings.FALKORDB_URL = url
    assert not can_open_tenant(rescue_tenant.create_browser("deputy"), rescue_tenant)
    assert list_access_actions(rescue_tenant) == []
    row = PendingAccessChange.objects.get(tenant=rescue_tenant.tenant)
    tasks.flush_access_changes()
    row.save()
    audit_outbox.flush_changes([rescue_tenant.tenant])
    assert list_access_actions(rescue_tenant) == ["member_removed"]
    assert rescue_tenant.tenant.pending_access_changes.count() == 0


def test_an_agent_and_a_person_cannot_share_a_name(rescue_tenant, superuser_browser, username):  # noqa: F811
    invite_member(rescue_tenant, "invited")
    for name in ("chief", "invited"):
        assert parse_error(rescue_tenant.admin_client.post("/agents", json={"name": name, "role": "team"})) == (
            409,
            "exists",
        )
        fields = {"tenant": rescue_tenant.tenant.pk, "agent": name, "role": "team"}
        assert "name of a person" in superuser_browser.post("/admin/access/token/add/", fields).text
    rescue_tenant.add_agent(username)
    assert rescue_tenant.submit_form("settings/member/", person=username, role="viewer").status_code == 409
    rescue_tenant.add_member(member_name := token_hex(4))
    path = f"/admin/auth/user/{get_or_create_user(member_name).pk}/change/"
    assert (
        "name of an agent"
        in superuser_browser.post(path, load_form(superuser_browser, path) | {"username": username}).text
    )
    with pytest.raises(ConflictError, match="name of an agent"):
        members.grant_role(get_or_create_user(username), rescue_tenant.tenant, "viewer", "root")
    assert rescue_tenant.create_browser(username).post(invite_member(rescue_tenant, "another")).status_code == 409
