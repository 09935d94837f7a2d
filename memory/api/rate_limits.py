"""Per-process rate limits, so that one token or tenant cannot starve the others."""

import time

from django.conf import settings

from memory.domain.errors import TooManyRequestsError
from memory.services.caller import Caller

BURST_SECONDS = 10
BYTES_PER_COST_UNIT = 1024

# GCRA state: the theoretical arrival time, in monotonic seconds, per token and per tenant.
_theoretical_arrival_times: dict[tuple[str, ...], float] = {}


def enforce_rate_limits(caller: Caller, body_bytes: int) -> None:
    """Charge a request to its token's and tenant's rate limits, or raise a 429 error if either is exceeded."""
    now, cost = time.monotonic(), 1 + body_bytes // BYTES_PER_COST_UNIT
    rates = {(caller.tenant, caller.role, caller.name): settings.TOKEN_RATE, (caller.tenant,): settings.TENANT_RATE}
    for key, rate in rates.items():
        if _theoretical_arrival_times.get(key, 0) > now + BURST_SECONDS:
            limit_scope = "token" if key[1:] else "tenant"
            raise TooManyRequestsError(
                "rate_limited", f"This {limit_scope} is limited to {rate:,g} requests per second. Retry shortly."
            )
    for key, rate in rates.items():
        _theoretical_arrival_times[key] = max(_theoretical_arrival_times.get(key, 0), now) + cost / rate
