"""Current and former signing keys, so that checkpoints, grants and evidence verify after a key rotation."""

from contextlib import suppress
from datetime import datetime
from functools import cache
from typing import Any

from django.conf import settings
from django.db.models import Q
from django.utils import timezone

from memory.accounts.models import SigningKey, Tenant
from memory.domain.errors import DomainError
from memory.services import grants
from memory.services.schemas import to_datetime

type PublicKey = dict[str, Any]


@cache
def register_key(secret: str) -> None:
    """Trust checkpoints that are signed with the key of `secret`. This does not publish it."""
    key = grants.get_public_key(secret)
    SigningKey.objects.get_or_create(id=key["kid"], defaults={"public_key": key, "published_until": timezone.now()})


def register_local_keys() -> None:
    register_key(settings.SECRET_KEY)
    # The generated secret signed everything before CORDON_SECRET_KEY was set.
    with suppress(FileNotFoundError):
        register_key((settings.DATA_DIR / "secret-key").read_text())


def activate_current_key() -> list[str]:
    """Publish the current key, and each earlier one until its grants have expired. Return the ids of those retired."""
    register_key(settings.SECRET_KEY)
    current_id = grants.get_public_key(settings.SECRET_KEY)["kid"]
    SigningKey.objects.filter(id=current_id).exclude(published_until=None).update(published_until=None)
    keys_to_retire = SigningKey.objects.filter(published_until=None).exclude(id=current_id)
    if retired_ids := list(keys_to_retire.values_list("id", flat=True)):
        keys_to_retire.update(published_until=_get_last_grant_expiry())
    return retired_ids


def get_trusted_keys() -> dict[str, PublicKey]:
    return _get_keys(Q())


def list_published_keys() -> list[PublicKey]:
    """List the published keys, with the current key first."""
    is_unexpired = Q(published_until=None) | Q(published_until__gt=timezone.now())
    return list(_get_keys(is_unexpired & Q(has_leaked=False)).values())


def build_key_set() -> dict[str, list[PublicKey]]:
    """Return the JWKS. JOSE libraries ignore its `retired_keys`, which therefore verify evidence but no grant."""
    published_keys = list_published_keys()
    retired_keys = [key for key in _get_keys(Q(has_leaked=False)).values() if key not in published_keys]
    return {"keys": published_keys} | ({"retired_keys": retired_keys} if retired_keys else {})


def _get_keys(condition: Q) -> dict[str, PublicKey]:
    current_key = grants.get_public_key(settings.SECRET_KEY)
    return {current_key["kid"]: current_key} | dict(
        SigningKey.objects.filter(condition).values_list("id", "public_key")
    )


def _get_last_grant_expiry() -> datetime:
    expiry = timezone.now()
    for tenant in Tenant.objects.all():
        with suppress(DomainError):
            expiry = max(expiry, to_datetime(grants.get_last_expiry(tenant.build_caller().create_reader())))
    return expiry
