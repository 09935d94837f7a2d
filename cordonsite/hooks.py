"""Callbacks that every process registers at start-up, and that most commands never call."""

import os
from typing import Any

from django.conf import settings
from django.core import checks

lazy from memory.archive import log_shipping
lazy from memory.domain.errors import UnavailableError
lazy from memory.services import health


def get_archived_seq(graph: str) -> int:
    return log_shipping.get_archived_seq(graph)


def check_engine(**_: Any) -> list[checks.Error]:
    """Check an external FalkorDB server's settings. Cordon configures the embedded server itself."""
    if settings.ENGINE_SOCKET:
        return []
    try:
        unsafe_settings, is_standalone = health.list_unsafe_engine_settings(), health.is_engine_standalone()
    except UnavailableError:
        return [checks.Error("The FalkorDB server in CORDON_FALKORDB_URL does not answer.", id="cordon.E001")]
    errors = [
        checks.Error(f"This FalkorDB server could lose writes or cut answers short: {setting}.", id="cordon.E002")
        for setting in unsafe_settings
    ]
    if not (is_standalone or os.environ.get("CORDON_REDIS_URL")):
        errors.append(
            checks.Error("A cluster or Sentinel needs CORDON_REDIS_URL to name a plain Redis.", id="cordon.E003")
        )
    return errors
