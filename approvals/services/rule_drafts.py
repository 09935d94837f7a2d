"""Edit the action rules apart from the rest of a policy's TOML, and write a rule for calls like a given one."""

import json
import re
import tomllib
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any, NamedTuple

import tomlkit

from memory.domain.errors import InvalidInputError
from memory.domain.policy import RuleDecision
from memory.services.approvals import ApprovalView

MAX_ARGUMENT_CHOICES = 20

_FIELD_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_CEL_KEYWORDS = {"true", "false", "null", "in", "as", "break", "const", "continue", "else", "for", "function", "if"}
_CEL_KEYWORDS |= {"import", "let", "loop", "package", "namespace", "return", "var", "void", "while"}


class ConditionChoice(NamedTuple):
    """Something that a rule may require of a call. `options` maps a label to its CEL, and starts with the default."""

    label: str
    value: Any
    options: dict[str, str]


def extract_rules(policy_toml: str) -> str:
    actions = tomlkit.parse(policy_toml).get("actions")
    return tomlkit.dumps({"actions": actions}).strip() + "\n" if actions else ""


def replace_rules(policy_toml: str, rules_toml: str) -> str:
    """Return the policy with `rules_toml`, as it was typed, in place of its rules."""
    try:
        other_keys = tomllib.loads(rules_toml).keys() - {"actions"}
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InvalidInputError({"rules": f"are not valid TOML: {error}"}) from None
    if other_keys or re.match(r"(\s|#.*)*+[^\[]", rules_toml):
        raise InvalidInputError({"rules": "may hold only [[actions]] sections. Edit the rest under People and policy"})
    document = tomlkit.parse(policy_toml)
    document.pop("actions", None)
    return f"{document.as_string().rstrip()}\n\n{rules_toml.strip()}".rstrip() + "\n"


def list_condition_choices(approval: ApprovalView) -> list[ConditionChoice]:
    return list(_iterate_choices(approval, approval.action["args"]))


def build_rule(
    approval: ApprovalView, name: str, decision: RuleDecision, selected_labels: list[str], until: datetime | None
) -> str:
    """Return the TOML of a rule for the tool of `approval`. `selected_labels` has one option of each choice."""
    choices = list_condition_choices(approval)
    try:
        conditions = [choice.options[label] for choice, label in zip(choices, selected_labels, strict=True)]
    except KeyError, ValueError:
        raise InvalidInputError({"call": "has been edited since you opened this page. Reload it"}) from None
    condition = " && ".join(filter(None, [f"tool == {_format_literal(approval.action['tool'])}", *conditions]))
    # A literal string needs no escapes, so the condition reads as CEL.
    when = tomlkit.string(condition, literal=not re.search(r"['\x7f]", condition))
    return tomlkit.dumps(
        {"actions": [{"name": name, "when": when, "decision": decision} | ({"until": until} if until else {})]}
    )


def _iterate_choices(approval: ApprovalView, args: Mapping[str, Any]) -> Iterator[ConditionChoice]:
    yield ConditionChoice(
        "agent", approval.proposer, {"Only this": f"agent == {_format_literal(approval.proposer)}", "Any": ""}
    )
    if not approval.is_subject_implied:
        yield ConditionChoice(
            "subject", approval.subject, {"Only this": f"subject == {_format_literal(approval.subject)}", "Any": ""}
        )
    listed_args = dict(list(args.items())[:MAX_ARGUMENT_CHOICES])
    for name, value in listed_args.items():
        is_field = _FIELD_NAME.fullmatch(name) and name not in _CEL_KEYWORDS
        access = f"args.{name}" if is_field else f"args[{_format_literal(name)}]"
        # Reading a missing argument is an error, which would send a call to a person even if another rule allows it.
        guard = f"has({access})" if is_field else f"{_format_literal(name)} in args"
        options = {"Only this": f"{guard} && {access} == {_format_literal(value)}"}
        if type(value) in (int, float) and value > 0:
            options["From 0 up to this"] = f"{guard} && {access} >= 0 && {access} <= {_format_literal(value)}"
        yield ConditionChoice(name, value, options | {"Any": ""})
    no_others = f"args.all(name, name in {_format_literal(list(listed_args))})"
    yield ConditionChoice("other arguments", "", {"None": no_others, "Any": ""})


def _format_literal(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
