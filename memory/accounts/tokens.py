"""Issuing and authenticating API tokens, with a sub-second cache."""

import time
from dataclasses import dataclass
from hashlib import sha256
from itertools import islice
from secrets import token_urlsafe
from threading import Lock
from typing import cast

from django.db.models import Q

from memory.accounts.models import Token
from memory.domain.errors import UnauthenticatedError
from memory.services.caller import Caller, Role

RECHECK_SECONDS = 0.5
CACHE_TTL_SECONDS = 0.9
MAX_RECHECK_BATCH_SIZE = 500


@dataclass(slots=True)
class _CacheEntry:
    caller: Caller
    verified_at: float
    was_used: bool = False


_cache: dict[str, _CacheEntry] = {}
_recheck_lock = Lock()


def issue_secret(token: Token) -> str:
    """Save `token` with a new secret, and return the secret. It is not stored."""
    secret = "cordon_" + token_urlsafe(32)
    token.hash, token.ends_with = hash_secret(secret), secret[-4:]
    token.save()
    return secret


def get_cached_caller(secret: str) -> Caller | None:
    """Return the cached caller for `secret`, or None if it needs verification. Never blocks.

    An entry expires after `RECHECK_SECONDS`, so that one request verifies it again. While a verification is in
    progress, other requests accept entries up to `CACHE_TTL_SECONDS` old.
    """
    entry = _cache.get(secret)
    if entry is None:
        return None
    age, entry.was_used = time.monotonic() - entry.verified_at, True
    return entry.caller if age < (CACHE_TTL_SECONDS if _recheck_lock.locked() else RECHECK_SECONDS) else None


def clear_cache() -> None:
    _cache.clear()


def load_caller(secret: str) -> Caller:
    """Authenticate `secret`. If it needs a database query, that query also refreshes the other cached tokens in use."""
    with _recheck_lock:
        entry = _cache.get(secret)
        if entry is None or time.monotonic() - entry.verified_at > RECHECK_SECONDS:
            used_secrets = (
                cached_secret for cached_secret, cached_entry in _cache.copy().items() if cached_entry.was_used
            )
            entry = _verify_secrets([secret, *islice(used_secrets, MAX_RECHECK_BATCH_SIZE)]).get(secret)
    if entry is None:
        raise UnauthenticatedError("unauthenticated", "Send a valid token as `Authorization: Bearer TOKEN`.")
    return entry.caller


def _verify_secrets(secrets: list[str]) -> dict[str, _CacheEntry]:
    """Verify `secrets` in one query, cache and return the valid ones, and evict the others."""
    started_at, secrets_by_hash = time.monotonic(), {hash_secret(secret): secret for secret in secrets}
    valid_tokens = Token.objects.filter(
        Q(member=None) | Q(member__user__is_active=True),
        hash__in=secrets_by_hash,
        disabled=False,
        tenant__archived=False,
    ).order_by()
    rows = valid_tokens.values_list(
        "hash", "tenant__slug", "tenant__graph", "agent", "member__user__username", "member__role", "is_device"
    )
    entries = {
        secrets_by_hash[hash_]: _CacheEntry(
            Caller(slug, graph, username or agent, cast("Role", role or "agent"), is_device=is_device), started_at
        )
        for hash_, slug, graph, agent, username, role, is_device in rows
    }
    _cache.update(entries)
    for secret in set(secrets) - entries.keys():
        _cache.pop(secret, None)
    return entries


def hash_secret(secret: str) -> str:
    return sha256(secret.encode()).hexdigest()
