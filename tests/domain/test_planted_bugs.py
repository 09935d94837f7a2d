"""The planted bugs are patches of source text, so a refactoring can silently disable them."""

import pytest

from tests.support.planted_bugs import BUGS, DOMAIN_PATH, ROOT


@pytest.mark.parametrize("description", BUGS)
def test_each_pattern_matches_exactly_once(description):
    name, pattern, _ = BUGS[description]
    assert (ROOT / DOMAIN_PATH / name).read_text().count(pattern) == 1
