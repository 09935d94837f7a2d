"""A tenant's policy: predicates, roles, write permissions and timeouts."""

import tomllib
from functools import cached_property, lru_cache
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    AwareDatetime,
    Field,
    JsonValue,
    ValidationError,
    field_validator,
    model_validator,
)

from memory.domain.actions.conditions import Condition, compile_condition
from memory.domain.errors import InvalidInputError
from memory.domain.names import Name, remove_invisible_characters
from memory.domain.predicate_policy import PLAYBOOK_POLICY, PolicySection, PredicatePolicy
from memory.domain.reserved_names import MEMORY_PREDICATE, PLAYBOOK_PREDICATE, get_memory_key, is_memory_predicate
from memory.domain.values import Value
from memory.domain.vocabulary import Vocabulary, substitute_software_terms

WILDCARD = "*"
DEFAULT_OUTCOME_SECONDS = 900
DEFAULT_COLUMN_COUNT = 8
YEAR_SECONDS = 366 * 24 * 3600

Trust = Annotated[float, Field(ge=0, le=1, strict=True)]
Seconds = Annotated[float, Field(gt=0, le=YEAR_SECONDS)]
ApprovalKind = Literal["reassign", "promote", "action", "merge"]
RuleDecision = Literal["allow", "ask", "deny"]


class RolePolicy(PolicySection):
    trust: Trust = 0.9
    roll_call: bool = True


class LeasePolicy(PolicySection):
    on_silence: Literal["ask", "expire"] = "ask"
    amber_seconds: Seconds | None = None
    red_seconds: Seconds = 3600
    self_assign: bool = True
    max_attempts: int = Field(default=3, ge=1, le=1000)

    @cached_property
    def red_ms(self) -> int:
        return round(self.red_seconds * 1000)

    @cached_property
    def amber_ms(self) -> int:
        return round(self.amber_seconds * 1000) if self.amber_seconds else self.red_ms // 2

    @model_validator(mode="after")
    def _validate_thresholds(self) -> Self:
        if self.amber_ms > self.red_ms:
            raise ValueError("amber_seconds must not exceed red_seconds")
        return self


class ApprovalPolicy(PolicySection):
    quorum: int = Field(default=1, ge=1, le=100)
    expires_seconds: Seconds | None = None
    outcome_seconds: Seconds | None = None


class MemoryPolicy(PolicySection):
    review: bool = False
    writers: list[Name] | None = None

    @cached_property
    def keyed(self) -> PredicatePolicy:
        return PredicatePolicy(review=self.review, writers=self.writers)

    @cached_property
    def unkeyed(self) -> PredicatePolicy:
        return PredicatePolicy(review=self.review, writers=self.writers, many=True)


class CheckPolicy(PolicySection):
    """A check that `expect`, `present` and `absent` hold for `subject`, or for each subject that matches `where`."""

    name: Name
    subject: Name | None = None
    where: dict[Name, JsonValue] = {}
    expect: dict[Name, JsonValue] = {}
    present: list[Name] = []
    absent: list[Name] = []

    @model_validator(mode="after")
    def _validate_conditions(self) -> Self:
        if (self.subject is None) == (not self.where):
            raise ValueError("a check needs either `subject` or `where`")
        if not (self.expect or self.present or self.absent):
            raise ValueError("a check needs `expect`, `present` or `absent`")
        return self


class InboundPolicy(PolicySection):
    """Maps an alert whose labels match `where` to `predicate`, on the first of the `subject` labels that it has."""

    where: dict[str, str] = {}
    subject: list[str] = ["service", "app", "job", "namespace", "instance"]
    predicate: Name = "alert:*"


def _validate_condition(source: str) -> str:
    compile_condition(source)
    return source


class ActionRule(PolicySection):
    """Gives a tool call its `decision` if the CEL expression `when` is true, up to the time `until`."""

    name: Name
    when: Annotated[str, AfterValidator(_validate_condition)]
    decision: RuleDecision
    quorum: int | None = Field(default=None, ge=1, le=100)
    approvers: list[Name] = Field(default=[], max_length=100)
    expires_seconds: Seconds | None = None
    until: AwareDatetime | None = None

    @cached_property
    def condition(self) -> Condition:
        return compile_condition(self.when)

    def is_active(self, now: int) -> bool:
        return self.until is None or now < self.until.timestamp() * 1000

    @field_validator("until", mode="before")
    @classmethod
    def _validate_until(cls, value: object) -> object:
        if not getattr(value, "tzinfo", None):
            raise ValueError("must be an unquoted time with an offset, such as 2027-06-30T18:00:00Z")
        return value

    @model_validator(mode="after")
    def _validate_terms(self) -> Self:
        if self.decision != "ask" and (self.quorum or self.approvers or self.expires_seconds):
            raise ValueError('quorum, approvers and expires_seconds need decision = "ask"')
        return self


class Policy(PolicySection):
    vocabulary: Vocabulary = "field"
    trust_threshold: Trust = 0.5
    time_zone: ZoneInfo = ZoneInfo("UTC")
    board: list[Name] | None = None
    form: list[Name] | None = None
    priority: list[Name] = []
    roles: dict[Name, RolePolicy] = {}
    leases: LeasePolicy = LeasePolicy()
    predicates: dict[Name, PredicatePolicy] = {}
    memories: MemoryPolicy = MemoryPolicy()
    approvals: dict[ApprovalKind, ApprovalPolicy] = {}
    tasks: dict[Name, JsonValue] = {}
    checks: list[CheckPolicy] = Field(default=[], max_length=1000)
    inbound: list[InboundPolicy] = Field(default=[], max_length=1000)
    actions: list[ActionRule] = Field(default=[], max_length=500)

    @property
    def is_field_work(self) -> bool:
        """Whether pages offer the radio log, device links, the roll call and the map."""
        return self.vocabulary == "field"

    def apply_vocabulary(self, text: str) -> str:
        """Return `text` in this policy's terms. Pass only Cordon's own strings, before any user input is inserted."""
        return text if self.is_field_work else substitute_software_terms(text)

    def get_role_policy(self, name: str) -> RolePolicy | None:
        return self.roles.get(name) or self.roles.get(WILDCARD)

    def get_predicate_policy(self, name: str) -> PredicatePolicy | None:
        if is_memory_predicate(name):
            return self.memories.unkeyed if name == MEMORY_PREDICATE else self.memories.keyed
        if name == PLAYBOOK_PREDICATE:
            return PLAYBOOK_POLICY
        return self.predicates.get(name) or self.predicates.get(self.find_wildcard_pattern(name))

    def needs_review(self, predicate: str) -> bool:
        if not self._has_reviewed_predicate:
            return predicate == PLAYBOOK_PREDICATE
        predicate_policy = self.get_predicate_policy(predicate)
        return predicate_policy is not None and predicate_policy.review

    def imitates_reviewed_predicate(self, name: str) -> bool:
        """Return whether `name` needs no review, and looks like a predicate that does."""
        return (
            self._has_reviewed_predicate
            and not (name.isascii() or name in self.predicates or self.needs_review(name))
            and self.needs_review(remove_invisible_characters(name))
        )

    @cached_property
    def _has_reviewed_predicate(self) -> bool:
        return self.memories.review or any(predicate_policy.review for predicate_policy in self.predicates.values())

    def find_wildcard_pattern(self, predicate: str) -> str:
        """Return the longest wildcard pattern that matches `predicate`, or WILDCARD if none does."""
        return next((name for name in self._wildcard_patterns if predicate.startswith(name[:-1])), WILDCARD)

    def get_wildcard_suffix(self, predicate: str) -> str:
        """Return the part of `predicate` that the * of its wildcard pattern matches."""
        return predicate.removeprefix(self.find_wildcard_pattern(predicate)[:-1])

    @cached_property
    def _wildcard_patterns(self) -> list[str]:
        return sorted(filter(is_wildcard_pattern, self.predicates), key=len, reverse=True)

    @cached_property
    def literal_predicates(self) -> dict[str, PredicatePolicy]:
        """The predicates that are not wildcard patterns."""
        return {
            name: predicate_policy
            for name, predicate_policy in self.predicates.items()
            if not is_wildcard_pattern(name)
        }

    @cached_property
    def board_columns(self) -> list[str]:
        return list(self.literal_predicates)[:DEFAULT_COLUMN_COUNT] if self.board is None else self.board

    @cached_property
    def form_fields(self) -> dict[str, PredicatePolicy]:
        """The predicates that a report form shows."""
        names = self.board_columns if self.form is None else self.form
        return {
            name: predicate_policy
            for name in names
            if not is_wildcard_pattern(name) and (predicate_policy := self.get_predicate_policy(name))
        }

    @property
    def has_coordinates(self) -> bool:
        return bool(self.get_predicate_policy("lat") and self.get_predicate_policy("lon"))

    def find_inbound_rule(self, labels: dict[str, str]) -> InboundPolicy:
        return next(
            (inbound_policy for inbound_policy in self.inbound if inbound_policy.where.items() <= labels.items()),
            InboundPolicy(),
        )

    def get_approval_policy(self, kind: ApprovalKind) -> ApprovalPolicy:
        return self.approvals.get(kind) or ApprovalPolicy()

    @property
    def outcome_ms(self) -> int:
        approval_policy = self.get_approval_policy("action")
        return round(
            (approval_policy.outcome_seconds or approval_policy.expires_seconds or DEFAULT_OUTCOME_SECONDS) * 1000
        )

    def get_value_key(self, predicate: str, data: JsonValue) -> str | None:
        """Return the key of `data` after normalization, or None if it is not a valid value of `predicate`."""
        predicate_policy = self.get_predicate_policy(predicate)
        value = predicate_policy and predicate_policy.normalize_value(Value.from_data(data))
        return value.key if value else None

    def get_handover_section(self, predicate: str) -> Literal["beliefs", "hazards"]:
        predicate_policy = self.get_predicate_policy(predicate)
        return "hazards" if predicate_policy and predicate_policy.hazard else "beliefs"

    def is_critical_value(self, predicate: str, value_key: str) -> bool:
        predicate_policy = self.get_predicate_policy(predicate)
        return (
            predicate_policy is not None and predicate_policy.critical and value_key not in predicate_policy.calm_keys
        )

    def trusts_clocks(self, predicate: str) -> bool:
        predicate_policy = self.get_predicate_policy(predicate)
        return predicate_policy is not None and predicate_policy.trust_clocks

    def is_terminal_value(self, predicate: str, value_key: str) -> bool:
        predicate_policy = self.get_predicate_policy(predicate)
        return predicate_policy is not None and value_key in predicate_policy.ends_lease_keys

    def get_label(self, predicate: str) -> str:
        if is_memory_predicate(predicate):
            return f"memory “{key}”" if (key := get_memory_key(predicate)) else "memory"
        predicate_policy = PLAYBOOK_POLICY if predicate == PLAYBOOK_PREDICATE else self.predicates.get(predicate)
        if predicate_policy is None and self.find_wildcard_pattern(predicate) != WILDCARD:
            return self.get_wildcard_suffix(predicate)
        return (predicate_policy and predicate_policy.label) or predicate.replace("_", " ")

    @model_validator(mode="after")
    def _validate_action_rules(self) -> Self:
        names = set()
        for rule in self.actions:
            if rule.name in names:
                raise ValueError(f"two rules have the name {rule.name!r}")
            names.add(rule.name)
            if 0 < len(set(rule.approvers)) < (quorum := rule.quorum or self.get_approval_policy("action").quorum):
                raise ValueError(f"the rule {rule.name!r} has fewer approvers than its quorum of {quorum}")
            for predicate in rule.condition.predicates:
                if not self.get_predicate_policy(predicate) or is_memory_predicate(predicate):
                    raise ValueError(f"the rule {rule.name!r} reads the belief {predicate!r}, which is not a predicate")
        return self

    @model_validator(mode="after")
    def _validate_references(self) -> Self:
        writers_by_section = {f"predicates.{name}": predicate.writers for name, predicate in self.predicates.items()}
        for section, writers in (writers_by_section | {"memories": self.memories.writers}).items():
            for role in writers or ():
                if not self.get_role_policy(role):
                    raise ValueError(f"{section}.writers names {role!r}, which is not a role")
        for name in (
            *(self.board or ()),
            *(self.form or ()),
            *self.priority,
            *(name for check in self.checks for name in (*check.present, *check.absent)),
        ):
            if not self.get_predicate_policy(name):
                raise ValueError(f"`board`, `form`, `priority` or a check names {name!r}, which is not a predicate")
        for values in (self.tasks, *(part for check in self.checks for part in (check.where, check.expect))):
            for name, data in values.items():
                if self.get_value_key(name, data) is None:
                    raise ValueError(f"`tasks` or a check has {name} = {data!r}, which is not a valid value")
        if any(self.predicates[name].ends_lease for name in self._wildcard_patterns):
            raise ValueError('ends_lease is not allowed on a wildcard predicate (a name ending in "*")')
        for inbound_policy in self.inbound:
            if any(self.get_value_key(inbound_policy.predicate, status) is None for status in ("firing", "resolved")):
                raise ValueError(
                    f'`inbound` needs {inbound_policy.predicate!r} to be a predicate that takes "firing" and "resolved"'
                )
        return self


@lru_cache(maxsize=256)
def parse_policy(toml: str) -> Policy:
    try:
        policy = Policy.model_validate(tomllib.loads(toml))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InvalidInputError({"policy": f"not valid TOML: {error}"}) from None
    except ValidationError as error:
        raise InvalidInputError.from_pydantic(error.errors(), "policy") from None
    if not policy.roles:
        raise InvalidInputError({"policy": "is empty or names no role; it needs a section such as [roles.agent]"})
    return policy


def is_wildcard_pattern(name: str) -> bool:
    """Return whether `name` ends in *, and so matches every predicate with that prefix."""
    return name.endswith(WILDCARD)
