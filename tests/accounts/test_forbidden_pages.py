"""Every 403 page says why, and links back."""

import pytest
from django.contrib.auth.models import User
from django.test import Client as DjangoClient


def test_a_staff_account_without_the_permission_is_sent_back_to_the_administration(server_url):
    browser = DjangoClient(headers={"host": "localhost"})
    browser.force_login(User.objects.get_or_create(username="helpdesk", is_staff=True)[0])
    response = browser.get("/admin/access/tenant/")
    assert response.status_code == 403
    assert "helpdesk, does not have the permission" in response.text
    assert '<a href="/admin/">' in response.text


def test_a_page_for_another_role_names_the_role(rescue_tenant):
    rescue_tenant.add_member("observer", "viewer")
    response = rescue_tenant.create_browser("observer").post(
        f"/t/{rescue_tenant.tenant.slug}/brief/take/", {"version": rescue_tenant.seq}
    )
    assert response.status_code == 403
    assert "Only a coordinator may do this." in response.text
    assert "Go to your inbox" in response.text


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ({"referer": "http://localhost/accounts/login/"}, '<a href="http://localhost/accounts/login/">Open the form'),
        ({"referer": "http://elsewhere.invalid/"}, "The page is too old"),
        ({"origin": "http://elsewhere.invalid"}, "It did not come from this server"),
        ({"hx-request": "true"}, "Copy what you typed"),
    ],
)
def test_a_csrf_failure_gives_its_cause(server_url, headers, expected):
    browser = DjangoClient(enforce_csrf_checks=True, headers={"host": "localhost"})
    browser.get("/accounts/login/")
    response = browser.post("/accounts/login/", headers=headers)
    assert response.status_code == 403
    assert expected in response.text
    assert "elsewhere.invalid" not in response.text
