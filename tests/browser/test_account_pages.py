"""The account, two-factor and refusal pages at phone and desktop widths."""

import re

from playwright.sync_api import expect

from tests.accounts.test_sign_in import generate_totp_code

LIST_CLIPPED_ELEMENTS = """() => [...document.querySelectorAll("main, main *")].filter(element =>
    element.getBoundingClientRect().right > innerWidth
    || (element.clientWidth && element.scrollWidth > element.clientWidth + 1)
    || (element.matches("textarea") && element.scrollHeight > element.clientHeight + 1)
).map(element => element.outerHTML.slice(0, 80))"""


def assert_nothing_is_clipped(page):
    for width in (360, 1280):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate(LIST_CLIPPED_ELEMENTS) == [], (page.url, width)


def test_a_member_sets_up_two_factor_and_finds_the_way_back_from_refusals(page, cordon):
    cordon.create_tenant("accounts", "rescue")
    output = cordon.run_checked("create_operator", "dana", "--tenant", "accounts", "--role", "coordinator")
    password = "correct horse battery"

    def submit_sign_in():
        page.get_by_label("Username").fill("dana")
        page.get_by_label("Password").fill(password)
        page.get_by_role("button", name="Sign in").click()

    page.goto(re.findall(r"http\S+", output)[0])
    assert_nothing_is_clipped(page)
    for field in page.locator("[type=password]").all():
        field.fill(password)
    page.locator("form button").click()
    expect(page).to_have_url(f"{cordon.url}/t/accounts/")
    page.context.clear_cookies()
    page.goto(cordon.url)
    assert_nothing_is_clipped(page)
    page.context.clear_cookies()
    submit_sign_in()
    expect(page.locator("main")).to_contain_text("Your browser did not send Cordon's cookie.")
    assert_nothing_is_clipped(page)
    page.get_by_role("link", name="Open the form again").click()
    submit_sign_in()

    assert page.goto(f"{cordon.url}/admin/").status == 403
    expect(page.locator("main")).to_contain_text("dana, is not one of the server's administrators")
    assert_nothing_is_clipped(page)
    page.get_by_role("link", name="Go to your inbox").click()
    expect(page).to_have_url(f"{cordon.url}/t/accounts/")

    page.goto(f"{cordon.url}/accounts/two-factor/totp/activate/")
    assert_nothing_is_clipped(page)
    page.get_by_label("Password").fill(password)
    page.get_by_role("button", name="Confirm").click()
    expect(page.locator(".secret")).to_be_visible()
    assert_nothing_is_clipped(page)
    page.get_by_label("Authenticator code").fill(generate_totp_code(page.locator(".secret").inner_text()))
    page.get_by_role("button", name="Activate").click()
    expect(page.get_by_label("Unused codes")).to_be_visible()
    assert_nothing_is_clipped(page)
    two_factor_paths = ("", "totp/deactivate/", "recovery-codes/generate/", "reauthenticate/")
    for path in (*(f"two-factor/{path}" for path in two_factor_paths), "password/", "logout/"):
        page.goto(f"{cordon.url}/accounts/{path}")
        assert_nothing_is_clipped(page)
    page.get_by_role("button", name="Sign out").click()
    submit_sign_in()
    expect(page.get_by_label("Code")).to_be_visible()
    assert_nothing_is_clipped(page)
