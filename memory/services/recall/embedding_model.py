"""Runs the embedding model of CORDON_EMBEDDING_MODEL on a background event loop."""

import asyncio
import logging
import time
from collections.abc import Sequence
from functools import cache
from threading import Thread
from typing import TYPE_CHECKING, Literal

import numpy as np
from django.conf import settings

from memory.storage.recall.vector_index import Vector

if TYPE_CHECKING:
    from pydantic_ai import Embedder

MAX_INPUT_LENGTH = 1000
QUESTION_TIMEOUT_SECONDS, BATCH_TIMEOUT_SECONDS = 2, 60
RETRY_SECONDS = 5
# Cosine similarity ignores scale, and integers are shorter to send and faster to parse than floats.
VECTOR_SCALE = 10_000

type InputType = Literal["query", "document"]

logger = logging.getLogger(__name__)


class EmbeddingError(Exception):
    """The model did not return vectors. The message contains no input text."""

    def __init__(self, reason: str, status_code: int | None = None) -> None:
        super().__init__(reason)
        self.status_code = status_code


class EmbeddingModel:
    """`name` identifies the vector space: it differs for two servers that use the same model name."""

    def __init__(self, model_name: str, base_url: str, api_key: str) -> None:
        self.name = f"{model_name} {base_url}".strip()
        self._model_name, self._base_url, self._api_key = model_name, base_url, api_key
        self._loop, self._load_lock = asyncio.new_event_loop(), asyncio.Lock()
        self._embedder: Embedder | None = None
        self._load_error: str | None = None
        self._failure: tuple[float, str] = (-RETRY_SECONDS, "")
        Thread(target=self._loop.run_forever, name="embedding", daemon=True).start()

    def start_loading(self) -> None:
        """Load the model in the background, so that the first question need not wait for it."""
        asyncio.run_coroutine_threadsafe(self._load_embedder(), self._loop)

    def embed_question(self, text: str) -> Vector:
        """Return the vector of `text`. After a failure, fail at once for RETRY_SECONDS so that recalls stay fast."""
        failed_at, reason = self._failure
        if time.monotonic() < failed_at + RETRY_SECONDS:
            raise EmbeddingError(reason)
        try:
            return self._run_request([text], "query", QUESTION_TIMEOUT_SECONDS)[0]
        except EmbeddingError as error:
            if not is_input_error(error):
                self._failure = time.monotonic(), str(error)
            raise

    def embed_documents(self, texts: Sequence[str]) -> list[Vector]:
        return self._run_request(texts, "document", BATCH_TIMEOUT_SECONDS)

    def _run_request(self, texts: Sequence[str], input_type: InputType, timeout_seconds: float) -> list[Vector]:
        future = asyncio.run_coroutine_threadsafe(self._embed_texts(texts, input_type), self._loop)
        try:
            return future.result(timeout_seconds)
        except TimeoutError:
            future.cancel()
            raise EmbeddingError("it took too long" if self._embedder else "it has not finished loading") from None
        except Exception as error:
            if isinstance(error, EmbeddingError):
                raise
            status_code = getattr(error, "status_code", None)
            reason = f"its server answered {status_code}" if status_code else f"it failed with {type(error).__name__}"
            if not (status_code or self._embedder):
                reason = "it cannot be loaded or reached. The server's log has the cause"
            raise EmbeddingError(reason, status_code) from None

    async def _embed_texts(self, texts: Sequence[str], input_type: InputType) -> list[Vector]:
        # Shield the load, which can take longer than one request may wait.
        embedder = self._embedder or await asyncio.shield(self._load_embedder())
        result = await embedder.embed([text[:MAX_INPUT_LENGTH] for text in texts], input_type=input_type)
        vectors = np.array(result.embeddings, dtype=float)
        norms = np.linalg.norm(vectors, axis=1, keepdims=True)
        if len(vectors) != len(texts) or not (np.isfinite(norms).all() and norms.all()):
            raise EmbeddingError("it did not return one finite, non-zero vector for each text")
        return list(np.rint(vectors / norms * VECTOR_SCALE).astype(int).tolist())

    async def _load_embedder(self) -> Embedder:
        async with self._load_lock:
            if self._embedder is None:
                try:
                    embedder = await asyncio.to_thread(self._create_embedder)
                    # A local model is loaded by its first request.
                    await embedder.embed_query("test")
                except Exception as error:
                    if str(error) != self._load_error:
                        logger.error("CORDON_EMBEDDING_MODEL=%s cannot be used: %s", self._model_name, error)
                    self._load_error = str(error)
                    raise
                self._embedder = embedder
            return self._embedder

    def _create_embedder(self) -> Embedder:
        # These imports take about a second, which a server without an embedding model does not pay.
        from pydantic_ai import Embedder
        from pydantic_ai.embeddings.openai import OpenAIEmbeddingModel
        from pydantic_ai.providers.openai import OpenAIProvider

        if not self._base_url:
            return Embedder(self._model_name, defer_model_check=False)
        # Without an explicit `api_key`, the provider would send OPENAI_API_KEY to this server.
        provider = OpenAIProvider(base_url=self._base_url, api_key=self._api_key or "none")
        return Embedder(OpenAIEmbeddingModel(self._model_name.removeprefix("openai:"), provider=provider))


def is_input_error(error: EmbeddingError) -> bool:
    """Return whether the model's server is working, and refused this input."""
    return error.status_code in (400, 413, 422)


def get_embedding_model() -> EmbeddingModel | None:
    """Return this process's model, or None if CORDON_EMBEDDING_MODEL is not set."""
    if not settings.EMBEDDING_MODEL:
        return None
    return _create_model(settings.EMBEDDING_MODEL, settings.EMBEDDING_BASE_URL, settings.EMBEDDING_API_KEY)


_create_model = cache(EmbeddingModel)
