"""Query parameters for the two time axes: transaction time (`at_seq`, `known_at`) and valid time (`valid_at`)."""

from typing import Self

from pydantic import ConfigDict, Field, model_validator

from memory.services.caller import Caller
from memory.services.schemas import InputSchema, InputTime, UnsignedInt
from memory.storage.reader import Reader


class Known(InputSchema):
    """Selects a past state by transaction time. With neither field, it selects the current state."""

    model_config = ConfigDict(strict=False)

    at_seq: UnsignedInt | None = Field(default=None, description="Answer as the memory did just after this event.")
    known_at: InputTime | None = Field(default=None, description="Answer as the memory did at this time.")

    @model_validator(mode="after")
    def _validate_exclusive_fields(self) -> Self:
        if self.at_seq is not None and self.known_at is not None:
            raise ValueError("give `at_seq` or `known_at`, not both")
        return self

    def create_reader(self, caller: Caller) -> Reader:
        if self.at_seq is not None:
            return Reader(caller.graph, self.at_seq)
        current_reader = caller.create_reader()
        if self.known_at is not None and self.known_at < current_reader.now:
            return Reader(caller.graph, current_reader.find_seq(self.known_at), self.known_at)
        return current_reader


PRESENT = Known()


class BitemporalQuery(Known):
    valid_at: InputTime | None = Field(default=None, description="Count only facts that were effective by this time.")
