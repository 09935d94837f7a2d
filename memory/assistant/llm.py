"""The single entry point for language model calls. It enforces the timeout and the turn limit."""

import asyncio
import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING, NoReturn, Protocol

from django.conf import settings

from memory.domain.errors import InvalidInputError

if TYPE_CHECKING:
    from memory.assistant.tool_client import ToolClient

MAX_TURNS = 8

log = logging.getLogger(__name__)


class NoAnswerError(Exception):
    """The model gave no usable output.

    The message completes "plain rules wrote this, since …" and never contains user text. It is empty if no model is
    configured.
    """

    @property
    def reason(self) -> str | None:
        return str(self) or None


class ModelRunner(Protocol):
    """The signature of `run_model`."""

    def __call__[T](
        self,
        instructions: str,
        prompt: str,
        output_type: type[T],
        tool_client: ToolClient | None = None,
        tool_names: Sequence[str] = (),
    ) -> tuple[T, str]: ...


def create_null_runner(reason: str = "") -> ModelRunner:
    """Return a `ModelRunner` that always raises `NoAnswerError(reason)`, forcing the rule-based fallback."""

    def raise_no_answer(*_: object, **__: object) -> NoReturn:
        raise NoAnswerError(reason)

    return raise_no_answer


def is_configured() -> bool:
    return bool(settings.MODEL)


def validate_settings() -> None:
    """Raise `Invalid` if the model settings are unusable. No request is sent.

    A misspelt model name or a missing API key would otherwise show only as rule-based answers.
    """
    if not is_configured():
        if settings.FALLBACK_MODEL or settings.MODEL_BASE_URL:
            raise InvalidInputError({"CORDON_MODEL": "is required when a fallback model or a base URL is set"})
        return
    from memory.assistant import providers

    try:
        providers.create_configured_model()
    except Exception as error:
        raise InvalidInputError({"CORDON_MODEL": str(error)}) from None


def get_job_timeout() -> float:
    """Return a job's timeout in seconds: enough for one request to time out and the fallback model to finish."""
    return float(settings.MODEL_SECONDS * 3)


def run_model[T](
    instructions: str,
    prompt: str,
    output_type: type[T],
    tool_client: ToolClient | None = None,
    tool_names: Sequence[str] = (),
) -> tuple[T, str]:
    """Return the model's output and the model's name. Raise `NoAnswerError` if none is configured or the call fails."""
    if not is_configured():
        raise NoAnswerError
    # Imported lazily: the import takes a second, and most processes never call a model.
    from memory.assistant import providers

    try:
        coroutine = providers.run_agent(
            instructions,
            prompt,
            output_type,
            tool_client.build_tool_specs(tool_names) if tool_client else [],
            MAX_TURNS,
        )
        return asyncio.run(asyncio.wait_for(coroutine, get_job_timeout()))
    except Exception as error:
        # Any provider error triggers the fallback. The error message is not logged, because it may quote the prompt.
        reason = providers.describe_error(error)
        log.warning("Using the rule-based fallback: %s (%s).", reason, type(error).__name__)
        raise NoAnswerError(reason) from error
