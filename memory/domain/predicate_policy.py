"""The policy of one predicate: its valid values, and the conditions for writing it."""

from functools import cached_property
from typing import Literal, Self
from unicodedata import normalize

from pydantic import BaseModel, ConfigDict, JsonValue, model_validator

from memory.domain.names import Name, normalize_name
from memory.domain.playbooks.content import normalize_playbook_value
from memory.domain.values import Value


class PolicySection(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


class PredicatePolicy(PolicySection):
    type: Literal["text", "integer", "number", "boolean", "json", "subject"] = "text"
    label: str | None = None
    alarm: str | None = None
    many: bool = False
    guarded: bool = False
    review: bool = False
    critical: bool = False
    trust_clocks: bool = False
    hazard: bool = False
    calm: list[JsonValue] = []
    writers: list[Name] | None = None
    choices: list[str] = []
    min: float | None = None
    max: float | None = None
    aliases: dict[str, JsonValue] = {}
    ends_lease: list[JsonValue] = []

    def normalize_value(self, value: Value) -> Value | None:
        """Return `value` in canonical form, or None if it is invalid for this predicate."""
        if self._canonical_values and isinstance(value.data, str):
            value = self._canonical_values.get(_normalize_case(value.data), value)
        data = value.data
        match self.type:
            case "text":
                is_valid = isinstance(data, str) and (not self.choices or data in self.choices)
            case "integer" if isinstance(data, float) and data.is_integer():
                return self.normalize_value(Value.from_data(int(data)))
            case "integer":
                is_valid = type(data) is int and self._is_in_range(data)
            case "number":
                is_valid = type(data) in (int, float) and self._is_in_range(data)
            case "boolean":
                is_valid = isinstance(data, bool)
            case "json":
                is_valid = data is not None
            case "subject":
                return _parse_subject_name(data)
        return value if is_valid else None

    def _is_in_range(self, number: float) -> bool:
        return (self.min is None or number >= self.min) and (self.max is None or number <= self.max)

    @cached_property
    def _canonical_values(self) -> dict[str, Value]:
        choices = {_normalize_case(choice): Value.from_data(choice) for choice in self.choices}
        aliases = {
            _normalize_case(alias): choices.get(_normalize_case(str(target))) or Value.from_data(target)
            for alias, target in self.aliases.items()
        }
        return aliases | choices

    @cached_property
    def calm_keys(self) -> frozenset[str]:
        return self._compute_value_keys(self.calm)

    @cached_property
    def ends_lease_keys(self) -> frozenset[str]:
        return self._compute_value_keys(self.ends_lease)

    def _compute_value_keys(self, values: list[JsonValue]) -> frozenset[str]:
        return frozenset(value.key for data in values if (value := self.normalize_value(Value.from_data(data))))

    @model_validator(mode="after")
    def _validate_listed_values(self) -> Self:
        if self.choices and self.type != "text":
            raise ValueError('choices need type = "text"')
        values_by_key = {"calm": self.calm, "ends_lease": self.ends_lease, "aliases": list(self.aliases.values())}
        for key, values in values_by_key.items():
            for data in values:
                if self.normalize_value(Value.from_data(data)) is None:
                    raise ValueError(f"{key} holds {data!r}, which is not a value of this predicate")
        return self


class _PlaybookPolicy(PredicatePolicy):
    def normalize_value(self, value: Value) -> Value | None:
        return normalize_playbook_value(value.data)


PLAYBOOK_POLICY = _PlaybookPolicy(type="json", label="playbook", review=True)


def _normalize_case(text: str) -> str:
    return normalize("NFC", text.strip().casefold())


def _parse_subject_name(data: object) -> Value | None:
    try:
        return Value.from_data(normalize_name(data)) if isinstance(data, str) else None
    except ValueError:
        return None
