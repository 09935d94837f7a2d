"""The API's only credential: a bearer token."""

from math import inf

from django.core.handlers.asgi import ASGIRequest

from memory.accounts import tokens
from memory.api.concurrency import Slot
from memory.api.thread_pool import run_in_thread
from memory.services.caller import Caller


class AuthenticatedRequest(ASGIRequest):
    """The dispatcher sets these fields before it calls any view that is not public."""

    auth: Caller
    body_bytes: int


def get_bearer_token(request: ASGIRequest) -> str:
    scheme, _, secret = request.META.get("HTTP_AUTHORIZATION", "").partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else ""


async def authenticate_request(request: ASGIRequest) -> Caller:
    """Return the holder of the request's token, or raise UnauthenticatedError."""
    secret = get_bearer_token(request)
    if caller := tokens.get_cached_caller(secret):
        return caller
    # One query refreshes the cache for all of this token's requests.
    async with Slot(("authentication", secret), 1, max_queued=inf):
        return tokens.get_cached_caller(secret) or await run_in_thread(tokens.load_caller, secret)
