"""Sign-in by password, TOTP and single sign-on, CSRF protection, and keeping secrets out of logs."""

import json
import logging
import re
import time
from secrets import token_hex

import httpx
import pytest
from allauth.mfa.totp.internal.auth import format_hotp_value, hotp_value
from django.contrib.auth.models import User
from django.core.management import call_command
from django.test import Client as Browser
from oidc_provider_mock import User as Identity
from oidc_provider_mock import run_server_in_thread

from cordonsite import environment as instance
from cordonsite.log_format import JsonFormatter
from memory.accounts import accounts
from memory.services import beliefs

PASSWORD = "correct horse battery"


def create_browser(**options):
    # Sign-in is also rate-limited by IP address, so each browser gets a random one.
    return Browser(headers={"host": "localhost"}, REMOTE_ADDR=f"2001:db8:{token_hex(2)}::1", **options)


def sign_in(browser, user, password=PASSWORD):
    return browser.post("/accounts/login/", {"login": user.username, "password": password}, follow=True)


def is_signed_in(browser):
    return browser.get("/admin/").status_code == 200


def generate_totp_code(totp_secret, period_offset=0):
    return format_hotp_value(hotp_value(totp_secret, int(time.time()) // 30 + period_offset))


@pytest.fixture
def superuser(server_url):
    return User.objects.create_superuser(f"{token_hex(4)}@example.org", password=PASSWORD)


@pytest.fixture
def totp_secret(superuser):
    """The TOTP secret of an authenticator that is activated for `superuser`."""
    sign_in(browser := create_browser(), superuser)
    browser.post("/accounts/reauthenticate/", {"password": PASSWORD})
    [totp_secret] = re.findall(r">([A-Z2-7]{32})<", browser.get("/accounts/two-factor/totp/activate/").text)
    assert (
        browser.post(
            "/accounts/two-factor/totp/activate/", {"code": generate_totp_code(totp_secret)}, follow=True
        ).status_code
        == 200
    )
    return totp_secret


@pytest.fixture
def sign_in_with_oidc(settings):
    """A function that signs a browser in through a mock OIDC provider with the given identity claims."""
    with run_server_in_thread(user_claims=[Identity(sub="unused")]) as server:
        issuer = f"http://127.0.0.1:{server.server_port}"
        environment = {"CORDON_OIDC_ISSUER": issuer, "CORDON_OIDC_CLIENT_ID": "cordon", "CORDON_OIDC_SECRET": "secret"}
        settings.SOCIALACCOUNT_PROVIDERS = instance.build_identity_providers(environment)

        def sign_in_with_claims(browser, identity, page="/admin/", **claims):
            httpx.put(f"{issuer}/users/{identity}", json=claims).raise_for_status()
            [link] = re.findall(r'href="(/accounts/oidc/[^"]+)', browser.get(page, follow=True).text)
            callback_url = httpx.post(browser.get(link).url, data={"sub": identity}).headers["Location"]
            return browser.get(callback_url, follow=True)

        yield sign_in_with_claims


def test_repeated_failures_lock_out_even_the_correct_password(superuser):
    browser = create_browser()
    for _ in range(5):
        sign_in(browser, superuser, "a wrong guess")
    assert "Too many failed login attempts" in sign_in(browser, superuser).text
    assert not is_signed_in(browser)


def test_django_admin_redirects_to_the_shared_sign_in_page(superuser):
    browser = create_browser()
    response = browser.post("/admin/login/", {"username": superuser.username, "password": PASSWORD})
    assert response.url.startswith("/accounts/login/")
    assert not is_signed_in(browser)


def test_with_an_authenticator_a_password_is_not_enough(superuser, totp_secret):
    sign_in(browser := create_browser(), superuser)
    browser.post("/accounts/two-factor/authenticate/", {"code": generate_totp_code(totp_secret, 5)})
    assert not is_signed_in(browser)
    browser.post("/accounts/two-factor/authenticate/", {"code": generate_totp_code(totp_secret, 1)})
    assert is_signed_in(browser)


def test_a_password_reset_link_does_not_bypass_the_authenticator(superuser, totp_secret):
    browser = create_browser()
    form_url = browser.get(accounts.build_password_link(User.objects.get(pk=superuser.pk))).url
    response = browser.post(form_url, {"new_password1": PASSWORD * 2, "new_password2": PASSWORD * 2})
    assert response.url == "/accounts/two-factor/authenticate/"
    assert not is_signed_in(browser)


def test_an_administrator_can_remove_a_lost_authenticator(superuser, totp_secret):
    (admin_browser := create_browser()).force_login(User.objects.create_superuser(token_hex(4)))
    admin_browser.post("/admin/auth/user/", {"action": "remove_authenticators", "_selected_action": superuser.pk})
    sign_in(browser := create_browser(), superuser)
    assert is_signed_in(browser)


def test_single_sign_on_admits_only_existing_accounts_with_a_verified_email(superuser, sign_in_with_oidc):
    for email, verified in (("stranger@example.org", True), (superuser.username, False)):
        page = sign_in_with_oidc(browser := create_browser(), token_hex(4), email=email, email_verified=verified)
        assert "You have no account here" in page.text
        assert not is_signed_in(browser)
    sign_in_with_oidc(browser := create_browser(), superuser.pk, email=superuser.username.upper(), email_verified=True)
    assert is_signed_in(browser)
    assert browser.get("/accounts/two-factor/totp/activate/").status_code == 200
    sign_in(password_browser := create_browser(), superuser)
    sign_in_with_oidc(
        other_identity_browser := create_browser(), token_hex(4), email=superuser.username, email_verified=True
    )
    assert not is_signed_in(password_browser)
    assert not is_signed_in(other_identity_browser)


def test_an_invitation_link_allows_single_sign_on_without_a_verified_email(rescue_tenant, sign_in_with_oidc):
    name = f"{token_hex(4)}@example.org"
    [link] = re.findall(
        r"/accounts/invitation/[\w/-]+", rescue_tenant.submit_form("settings/member/", person=name, role="viewer").text
    )
    response = sign_in_with_oidc(browser := create_browser(), name, link, email=name)
    assert response.redirect_chain[-1][0] == rescue_tenant.tenant.get_absolute_url()
    assert rescue_tenant.tenant.memberships.get(user__username=name).role == "viewer"
    assert "You have no password" in browser.get("/accounts/password/", follow=True).text
    sign_in_with_oidc(returning_browser := create_browser(), name, "/", email=name)
    assert returning_browser.get(rescue_tenant.tenant.get_absolute_url()).status_code == 200


@pytest.mark.parametrize("is_valid", [True, False])
def test_only_a_valid_password_link_allows_single_sign_on_without_a_verified_email(
    superuser, sign_in_with_oidc, is_valid
):
    browser = create_browser()
    page = browser.get(accounts.build_password_link(superuser)).url
    if not is_valid:
        browser, page = create_browser(), f"/accounts/login/?next={page}"
    sign_in_with_oidc(browser, token_hex(4), page, email="other@example.org")
    assert is_signed_in(browser) == is_valid


def test_single_sign_on_still_asks_for_the_authenticator(superuser, totp_secret, sign_in_with_oidc):
    sign_in_with_oidc(browser := create_browser(), superuser.pk, email=superuser.username, email_verified=True)
    assert not is_signed_in(browser)
    browser.post("/accounts/two-factor/authenticate/", {"code": generate_totp_code(totp_secret, 1)})
    assert is_signed_in(browser)


def test_a_cross_site_form_is_refused(rescue_tenant):
    (browser := create_browser(enforce_csrf_checks=True)).force_login(User.objects.get(username="chief"))
    path, seq_before = f"/t/{rescue_tenant.tenant.slug}/brief/", rescue_tenant.seq
    token = browser.get(path).cookies["csrftoken"].value

    def post_take_shift(**headers):
        return browser.post(f"{path}take/", {"version": seq_before}, headers=headers).status_code

    assert post_take_shift() == 403
    assert post_take_shift(x_csrftoken=token, origin="http://elsewhere.invalid") == 403
    assert rescue_tenant.seq == seq_before
    assert post_take_shift(x_csrftoken=token) == 200
    assert rescue_tenant.seq == seq_before + 1


def test_the_default_settings_pass_djangos_deployment_checks():
    call_command("check", deploy=True, fail_level="WARNING")


def test_an_exception_is_logged_without_the_token_or_user_input(open_tenant, monkeypatch, caplog):
    def raise_value_error(query, caller):
        raise ValueError(f"cannot read {query.subject}")

    monkeypatch.setattr(beliefs.BeliefQuery, "create_reader", raise_value_error)
    monkeypatch.setattr("memory.services.dossier.DossierQuery.create_reader", raise_value_error)
    assert open_tenant.admin_client.get("/beliefs", params={"subject": "PRIVATE", "at_seq": 1}).status_code == 500
    (browser := open_tenant.create_browser("chief")).raise_request_exception = False
    assert browser.get(f"/t/{open_tenant.tenant.slug}/subject/?name=PRIVATE").status_code == 500
    assert browser.get("/accounts/set-password/MQ/PRIVATE/", headers={"host": "PRIVATE.invalid"}).status_code == 400
    lines = [JsonFormatter().format(record) for record in caplog.records if record.levelno >= logging.WARNING]
    assert [line for line in lines if "private" in line.lower() or open_tenant.admin_client.token in line] == []
    api_record, page_record, host_record = map(json.loads, lines)
    assert api_record["errors"][0]["type"] == "builtins.ValueError"
    assert api_record["errors"][0]["stack"][-1].endswith("raise_value_error")
    assert page_record["route"] == "t/<slug:slug>/subject/"
    assert host_record["logger"] == "django.security.DisallowedHost"
