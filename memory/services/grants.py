"""Sign grants: JWTs that prove to external systems that an action was approved."""

from functools import cache
from hashlib import sha256
from typing import Any

import jwt
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from django.conf import settings
from django.utils.crypto import salted_hmac
from jwt.algorithms import OKPAlgorithm

from memory.domain.actions.records import Execution
from memory.domain.approvals.records import Approval
from memory.storage.reader import Reader

ALGORITHM = "EdDSA"


def sign_jwt(claims: dict[str, Any]) -> str:
    """Return `claims` as a signed JWT. Ed25519 is deterministic, so a grant can be reissued and is never stored."""
    key, key_id = _load_signing_key(settings.SECRET_KEY)
    return jwt.encode(claims, key, ALGORITHM, headers={"kid": key_id})


def sign_message(message: bytes) -> bytes:
    """Return the Ed25519 signature of `message`, which must have a prefix that no JWT can have."""
    return _derive_key(settings.SECRET_KEY)[0].sign(message)


def sign_grant(tenant: str, approval: Approval, execution: Execution, action: object) -> str:
    claims = {
        "jti": approval.id,
        # JOSE libraries require callers to check `aud`, so a grant from another tenant is rejected.
        "aud": tenant,
        "tenant": tenant,
        "subject": execution.subject,
        "action": action,
        "approvers": [vote.by for vote in approval.votes],
        "executor": execution.by,
        "epoch": execution.epoch,
        "exp": execution.due // 1000,
    }
    return sign_jwt(claims | ({"rule": approval.rules[0]} if approval.is_automatic else {}))


def get_public_key(secret: str) -> dict[str, Any]:
    key, key_id = _derive_key(secret)
    return OKPAlgorithm.to_jwk(key.public_key(), as_dict=True) | {"kid": key_id, "use": "sig", "alg": ALGORITHM}


def get_last_expiry(reader: Reader) -> int:
    """Return a wall-clock time by which every grant that the tenant has issued so far has expired."""
    remaining = (approval.due - reader.now for approval in reader.list_live_approvals("action") if approval.due)
    return max([reader.policy.outcome_ms, *remaining]) + reader.clock


@cache
def _load_signing_key(secret: str) -> tuple[jwt.PyJWK, str]:
    key, key_id = _derive_key(secret)
    return jwt.PyJWK(OKPAlgorithm.to_jwk(key, as_dict=True)), key_id


@cache
def _derive_key(secret: str) -> tuple[Ed25519PrivateKey, str]:
    # Derive the key from `secret` so that all servers that share it sign with the same key.
    key = Ed25519PrivateKey.from_private_bytes(salted_hmac("grants", "1", secret, algorithm="sha256").digest())
    return key, sha256(key.public_key().public_bytes_raw()).hexdigest()[:16]
