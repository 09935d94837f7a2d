"""Evaluating a policy's action rules for one tool call. Deny beats ask, ask beats allow, and the default is ask."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from msgspec import Struct

from memory.domain.actions.conditions import Condition, ConditionError, build_context
from memory.domain.approvals.records import Requirement
from memory.domain.facts.records import Belief, Fact, build_slot_key
from memory.domain.policy import ActionRule, Policy, RuleDecision
from memory.domain.snapshot import Snapshot
from memory.domain.values import Value, encode_canonical_json

MAX_COST_PER_CALL = 30_000_000
"""The limit on the sum of `Condition.estimate_cost` over the rules that apply to one call."""
_CHEAP_COST = 20_000


class ToolCall(Struct, frozen=True):
    """`action` is `{"tool": …, "args": …}`. `subject` is empty if the agent named none.

    A redaction can rename the keys of a stored action.
    """

    action: Value
    agent: str
    role: str
    subject: str

    @property
    def tool(self) -> str:
        return str(self.action.data.get("tool", ""))

    @property
    def args(self) -> Any:
        return self.action.data.get("args", {})


class RuleResult(NamedTuple):
    """A rule that applies to a call. `facts` are the beliefs that it read."""

    rule: ActionRule
    is_match: bool
    error: str | None = None
    facts: tuple[str, ...] = ()


class Verdict(Struct, frozen=True):
    """`rules` are the matching rules that have the winning `decision`. `failures` are those that had an error."""

    decision: RuleDecision
    rules: list[ActionRule]
    failures: list[RuleResult]
    basis: tuple[str, ...]

    @property
    def ask_rules(self) -> list[ActionRule]:
        """A rule that cannot be evaluated may apply, so its quorum and approvers do."""
        rules = [*self.rules, *(failure.rule for failure in self.failures)] if self.decision == "ask" else []
        return [rule for rule in rules if rule.decision == "ask"]

    def describe_failures(self) -> str | None:
        return (
            " ".join(f"The rule “{rule.name}” cannot be evaluated: {error}." for rule, _, error, _ in self.failures[:5])
            or None
        )


def evaluate_rules(snapshot: Snapshot, policy: Policy, call: ToolCall, now: int) -> Verdict:
    evaluator = _RuleEvaluator(snapshot, policy, call)
    results = [result for rule in policy.actions if rule.is_active(now) and (result := evaluator.evaluate_rule(rule))]
    failures = [result for result in results if result.error]
    matched_decisions = {result.rule.decision for result in results if result.is_match}
    decision: RuleDecision = (
        "deny" if "deny" in matched_decisions else "allow" if matched_decisions == {"allow"} and not failures else "ask"
    )
    winners = [result for result in results if result.is_match and result.rule.decision == decision]
    # A call also rests on the beliefs that kept a stricter rule from matching.
    stricter_results = [result for result in results if decision != "deny" and result.rule.decision != "allow"]
    basis = tuple(dict.fromkeys(fact_id for result in (*winners, *stricter_results) for fact_id in result.facts))
    return Verdict(decision, [result.rule for result in winners], failures, basis)


def list_requirements(policy: Policy, rules: Iterable[ActionRule]) -> tuple[Requirement, ...]:
    default_quorum = policy.get_approval_policy("action").quorum
    return tuple(Requirement(rule.name, rule.quorum or default_quorum, tuple(rule.approvers)) for rule in rules)


class _RuleEvaluator:
    """Evaluates each rule first without the inputs that cost a read or much time.

    CEL's && and || ignore an error in one operand if the other decides the result. So a rule about another tool is
    false without them.
    """

    def __init__(self, snapshot: Snapshot, policy: Policy, call: ToolCall) -> None:
        self.snapshot, self.policy, self.call = snapshot, policy, call
        self.names = {"tool": call.tool, "agent": call.agent, "role": call.role, "subject": call.subject}
        self.variables = self.names | {"args": call.args}
        self.context, self.input_length = build_context(self.variables), len(call.action.json)
        self.remaining_cost = MAX_COST_PER_CALL

    def evaluate_rule(self, rule: ActionRule) -> RuleResult | None:
        """Return None if `rule` does not match whatever the beliefs are."""
        condition = rule.condition
        is_cheap = not condition.has_loop and condition.estimate_cost(self.input_length, 0) <= _CHEAP_COST
        try:
            return (
                RuleResult(rule, True) if condition.evaluate(self.context if is_cheap else self._name_context) else None
            )
        except ConditionError as error:
            if is_cheap and not condition.predicates:
                return RuleResult(rule, False, str(error))
        fact_ids: tuple[str, ...] = ()
        stale_predicate = None
        try:
            self._charge_cost(condition, {})
            context = self.context
            if condition.predicates:
                if not is_cheap and self._is_false_without_beliefs(condition):
                    return None
                beliefs, fact_ids, stale_predicate = self._load_beliefs(condition.predicates)
                self._charge_cost(condition, beliefs)
                context = build_context(self.variables | {"beliefs": beliefs})
            is_match = condition.evaluate(context)
            if stale_predicate and not is_match and rule.decision != "allow":
                raise ConditionError(f"it reads {stale_predicate}, which is stale")
            return RuleResult(rule, is_match, None, fact_ids)
        except ConditionError as error:
            return RuleResult(rule, False, str(error), fact_ids)

    @cached_property
    def _name_context(self) -> Any:
        return build_context(self.names)

    @cached_property
    def _max_item_count(self) -> int:
        return _find_max_item_count(self.variables["args"])

    def _is_false_without_beliefs(self, condition: Condition) -> bool:
        try:
            return not condition.evaluate(self.context)
        except ConditionError:
            return False

    def _charge_cost(self, condition: Condition, beliefs: dict[str, Any]) -> None:
        input_length = self.input_length + len(encode_canonical_json(beliefs))
        cost = condition.estimate_cost(input_length, max(self._max_item_count, _find_max_item_count(beliefs)))
        if cost > self.remaining_cost:
            raise ConditionError("the call is too large for it")
        self.remaining_cost -= cost

    def _load_beliefs(self, predicates: Sequence[str]) -> tuple[dict[str, Any], tuple[str, ...], str | None]:
        """Return the subject's non-stale values of `predicates`, their facts, and a predicate that is stale, if any."""
        if not self.call.subject:
            return {}, (), None
        snapshot, subject = self.snapshot, self.snapshot.aliases.resolve_name(self.call.subject)
        if any((rule := self.policy.get_predicate_policy(name)) and rule.many for name in predicates):
            slots = [belief for belief in snapshot.list_beliefs_by_subject([subject]) if belief.predicate in predicates]
        else:
            slots = snapshot.get_records(Belief, [build_slot_key(subject, name, None) for name in predicates])
        leaders = snapshot.get_records(Fact, [belief.fact for belief in slots if belief.fact])
        facts = sorted((fact for fact in leaders if not fact.is_stale), key=lambda fact: fact.n)
        texts, beliefs = snapshot.load_texts((fact.seq, fact.text) for fact in facts), dict[str, Any]()
        for fact in facts:
            value = texts[fact.seq, fact.text]
            beliefs[fact.predicate] = [*beliefs.get(fact.predicate, ()), value] if fact.many else value
        return beliefs, tuple(fact.id for fact in facts), next((f.predicate for f in leaders if f.is_stale), None)


def _find_max_item_count(data: Any) -> int:
    if not isinstance(data, list | dict):
        return 0
    return max([len(data), *map(_find_max_item_count, data.values() if isinstance(data, dict) else data)])
