"""Build and run the configured models with pydantic-ai."""

import asyncio
from collections.abc import Callable, Sequence
from http import HTTPStatus
from typing import Any

from django.conf import settings
from pydantic_ai import Agent, Tool, UsageLimits
from pydantic_ai.exceptions import ModelAPIError, ModelHTTPError, UnexpectedModelBehavior, UsageLimitExceeded
from pydantic_ai.messages import ModelMessage, ModelResponse
from pydantic_ai.models import Model, infer_model
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIChatModelSettings
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.profiles.openai import OpenAIModelProfile
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.settings import ModelSettings, merge_model_settings

MAX_OUTPUT_TOKENS = 4000
MAX_TOOL_CALLS = 30
INITIAL_BACKOFF_SECONDS = 1.0
# Without `store: false`, these providers retain requests, which a redaction cannot delete. Other providers may reject
# the field.
STORING_PROVIDERS = ("openai", "azure")

type ToolSpec = tuple[Callable[..., str], str, str, dict[str, Any]]
"""A tool's function, name, description and argument schema."""


class _ModelTimeoutError(ModelAPIError):
    pass


class _RetryingModel(WrapperModel):
    """Model wrapper with exponential backoff on HTTP 429, and a timeout that leaves time for the fallback model."""

    async def request(
        self, messages: list[ModelMessage], model_settings: ModelSettings | None, *args: Any, **kwargs: Any
    ) -> ModelResponse:
        # Disable SDK retries, which would multiply with the retry loop below.
        overrides = OpenAIChatModelSettings(max_retries=0)
        if self.system in STORING_PROVIDERS:
            overrides["openai_store"] = False
        model_settings = merge_model_settings(model_settings, overrides)
        backoff_seconds = INITIAL_BACKOFF_SECONDS
        try:
            async with asyncio.timeout(settings.MODEL_SECONDS):
                while True:
                    try:
                        return await super().request(messages, model_settings, *args, **kwargs)
                    except ModelHTTPError as error:
                        if (
                            error.status_code != HTTPStatus.TOO_MANY_REQUESTS
                            or backoff_seconds * 4 > settings.MODEL_SECONDS
                        ):
                            raise
                    await asyncio.sleep(backoff_seconds)
                    backoff_seconds *= 2
        except TimeoutError:
            raise _ModelTimeoutError(self.model_name, "timed out") from None


def create_model(name: str) -> Model:
    if not settings.MODEL_BASE_URL:
        return infer_model(name)
    # Without an explicit `api_key`, the provider would send OPENAI_API_KEY to this server.
    provider = OpenAIProvider(base_url=settings.MODEL_BASE_URL, api_key=settings.MODEL_API_KEY or "none")
    # Local servers can enforce a JSON schema even on small models whose tool calls are unreliable.
    profile = OpenAIModelProfile(
        supports_json_schema_output=True,
        default_structured_output_mode="native",
        # Ollama reads only `max_tokens`.
        openai_chat_supports_max_completion_tokens=False,
    )
    return OpenAIChatModel(name.removeprefix("openai:"), provider=provider, profile=profile)


def create_configured_model() -> Model:
    """Create the primary model with its fallback. Not cached, because connections are bound to one event loop."""
    primary, *fallbacks = (
        _RetryingModel(create_model(name)) for name in (settings.MODEL, settings.FALLBACK_MODEL) if name
    )
    return FallbackModel(primary, *fallbacks) if fallbacks else primary


async def run_agent[T](
    instructions: str, prompt: str, output_type: type[T], tools: Sequence[ToolSpec], max_turns: int
) -> tuple[T, str]:
    agent = Agent(
        create_configured_model(),
        output_type=output_type,
        instructions=instructions,
        tools=[Tool.from_schema(*tool, sequential=True) for tool in tools],
        model_settings={"max_tokens": MAX_OUTPUT_TOKENS},
    )
    async with agent:
        result = await agent.run(
            prompt, usage_limits=UsageLimits(request_limit=max_turns, tool_calls_limit=MAX_TOOL_CALLS)
        )
    return result.output, (result.response.model_name or settings.MODEL)[:100]


def describe_error(error: BaseException) -> str:
    """Return a fixed description of `error` that contains no prompt text."""
    match error:
        case BaseExceptionGroup():
            return describe_error(error.exceptions[-1])
        case TimeoutError() | _ModelTimeoutError():
            return "the model took too long"
        case ModelHTTPError():
            return f"the model's server answered {error.status_code}"
        case UsageLimitExceeded():
            return "the model took too many turns"
        case UnexpectedModelBehavior():
            return "the model's answer made no sense"
    return "the model could not be reached"
