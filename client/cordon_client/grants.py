"""Grant verification for the system that executes an action. It needs no token."""

from functools import cache

import jwt
import msgspec

from cordon_client.errors import BadGrant, Unreachable
from cordon_client.responses import Grant


def verify_grant(grant: str, *, url: str, tenant: str) -> Grant:
    """Verify that the Cordon at `url` signed `grant` for `tenant`, and that it has not expired.

    Execute only the returned `action`. To reject replays, store the returned `approval` until `expires`.
    """
    try:
        key = _get_jwks_client(url.rstrip("/")).get_signing_key_from_jwt(grant)
        return msgspec.convert(jwt.decode(grant, key, algorithms=["EdDSA"], audience=tenant), Grant)
    except jwt.PyJWKClientConnectionError as error:
        raise Unreachable(f"The keys of Cordon at {url} could not be fetched: {error}") from error
    except jwt.PyJWTError as error:
        raise BadGrant(str(error)) from error


@cache
def _get_jwks_client(url: str) -> jwt.PyJWKClient:
    return jwt.PyJWKClient(f"{url}/.well-known/jwks.json")
