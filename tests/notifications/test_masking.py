"""Which values are masked, and which are not."""

import json

import pytest

from approvals.notifications.masking import SecretMasker


def mask_with_copies(value):
    masker = SecretMasker()
    masked_value = masker.mask_value(value)
    return masker.mask_value(value) if masker.track_copies() else masked_value


@pytest.mark.parametrize(
    "value",
    [
        [["Authorization", "Basic S3CR3T99"]],
        ["mysql", "--password", "S3CR3T99"],
        'curl -H "Authorization: token S3CR3T99" host',
        "Cookie: sid=a; b=S3CR3T99",
        "curl -u admin:S3CR3T99 host",
        "ALTER USER a PASSWORD 'S3CR3T99'",
        "aws_secret_access_key S3CR3T99",
        "<password>S3CR3T99</password>",
        "password: |\n  one\n  S3CR3T99\nuser: a",
        json.dumps(json.dumps({"password": "S3CR3T99"})),
        "https://example.org/?a=1&sig=S3CR3T99",
        "postgres://a:S3CR3T99@db/x",
        {"tokens": ["S3CR3T99"]},
        {"copy": "use S3CR3T99", "S3CR3T99": 1, "secrets": {"stripe": "S3CR3T99"}},
        {"copy": 99887766, "token": 99887766},
    ],
)
def test_a_secret_is_masked(value):
    masked_text = json.dumps(mask_with_copies(value))
    assert "S3CR3T99" not in masked_text
    assert "99887766" not in masked_text


@pytest.mark.parametrize(
    "value",
    [
        {"token_count": 3, "page_token": "abcdef12", "max_tokens": 100, "author": "a", "passenger": "b"},
        "Reset your password today.",
        ["token", "usdc", "eur"],
        "a://" * 15_000,
    ],
    ids=range(4),
)
def test_a_harmless_value_is_unchanged(value):
    assert mask_with_copies(value) == value


def test_a_short_word_is_not_masked_where_it_recurs():
    assert mask_with_copies({"token": "USDC", "memo": "send 950 USDC"})["memo"] == "send 950 USDC"
