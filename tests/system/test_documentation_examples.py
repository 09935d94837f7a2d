"""Run the code examples in docs/ verbatim."""

import re
import subprocess
import sys

from memory.domain.policy import parse_policy
from tests.support.instance import ROOT, wait_until


def read_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def test_the_tutorial_prints_the_documented_output(cordon):
    """All shell blocks run in one shell. In the documented output, an ellipsis matches part of a line."""
    script = "echo ---\n".join(read_code_blocks("tutorial.md", "sh")).replace("http://127.0.0.1:8000", cordon.url)
    output = subprocess.check_output(["sh", "-ec", script], cwd=ROOT, env=cordon.environment, text=True)
    for expected, actual in zip(read_code_blocks("tutorial.md", "text"), re.split(r"(?m)^---\n", output), strict=True):
        assert re.fullmatch(".+".join(map(re.escape, expected.split("…"))), actual), (
            f"Expected:\n{expected}\nActual:\n{actual}"
        )


def test_the_example_action_yields_a_grant_that_verifies(cordon):
    admin_client = cordon.create_tenant("ops", "open")
    environment = cordon.environment | {"TOKEN": cordon.add_agent(admin_client, "agent").token}
    script = "".join(read_code_blocks("actions.md", "python")).replace("http://127.0.0.1:8000", cordon.url)
    with subprocess.Popen([sys.executable, "-c", script], env=environment, stdout=subprocess.PIPE, text=True) as agent:
        admin_client.decide_approval(
            wait_until(lambda: admin_client.list_items("/approvals"))[0], action={"replicas": 3}
        )
        assert agent.communicate(timeout=60)[0] == "['chief'] allow {'replicas': 3}\n"
    assert admin_client.list_items("/approvals")[0]["outcome"] == "succeeded"


def test_the_example_policy_is_valid():
    assert parse_policy("".join(read_code_blocks("policy.md", "toml"))).checks
