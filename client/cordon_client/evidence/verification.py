"""Check an evidence document's signature, and its events against an exported log."""

import json
from collections.abc import Iterable, Mapping
from hashlib import sha256
from typing import Any

import jwt
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from jwt.utils import base64url_decode, base64url_encode

from cordon_client.errors import BadEvidence
from cordon_client.evidence.canonical_json import encode_canonical_json, parse_strict_json

FORMAT = "cordon.evidence.v1"
ALGORITHM = "EdDSA"
SALT_LENGTH, REDACTED_SALT = 16, "-"

JsonInput = str | bytes | Mapping[str, Any]


def verify_evidence(document: JsonInput, keys: JsonInput, *, tenant: str | None = None) -> dict[str, Any]:
    """Verify `document` against `keys`, the content of /.well-known/jwks.json, and return it parsed.

    Raise BadEvidence if it was edited, its key is not in `keys`, or it is not of `tenant`. Pass the document's text,
    since a mapping no longer shows a duplicate key. This makes no request.
    """
    try:
        text = _to_json_text(document)
        content = parse_strict_json(text)
        key_id, signature = _pop_signature(content)
        message = f"{FORMAT}\n{encode_canonical_json(content)}".encode()
    except (ValueError, RecursionError) as error:
        raise BadEvidence(f"The document is malformed: {error}") from error
    try:
        _find_key(keys, key_id).verify(signature, message)
    except InvalidSignature:
        raise BadEvidence("The signature does not match the document.") from None
    verified_document: dict[str, Any] = json.loads(text)
    if tenant not in (None, verified_document["tenant"]):
        raise BadEvidence(f"The document is of the tenant {verified_document['tenant']!r}, not {tenant!r}.")
    return verified_document


def verify_event_hashes(document: Mapping[str, Any], log_lines: Iterable[bytes]) -> int:
    """Raise BadEvidence unless the exported log in `log_lines` has each event of the verified `document`.

    Return the number of those events' texts that the log marks as redacted, which cannot be checked.
    """
    redacted_count = 0
    expected_hashes = {event["seq"]: event["hash"] for event in document["events"]}
    missing_seqs = set(expected_hashes)
    for line_number, line in enumerate(log_lines, 1):
        try:
            event = json.loads(line).get("event") if line.strip() else None
            if event and event[0] in expected_hashes:
                seq, _, body, texts, salts, *_ = event
                if sha256(body.encode()).hexdigest() != expected_hashes[seq]:
                    raise BadEvidence(f"Event {seq} of the log does not have the hash that the document lists.")
                for text, salt, digest in zip(texts, salts, json.loads(body).get("texts", ()), strict=True):
                    if salt == REDACTED_SALT:
                        redacted_count += 1
                    elif not _has_digest(salt, text, digest):
                        raise BadEvidence(f"A text of event {seq} of the log has been changed.")
                missing_seqs.discard(seq)
        except (ValueError, TypeError, AttributeError, LookupError) as error:
            raise BadEvidence(f"Line {line_number} of the log is malformed: {error}") from error
    if missing_seqs:
        raise BadEvidence(f"The log has no event {min(missing_seqs)}. Export it after the document was issued.")
    return redacted_count


def _has_digest(salt: str, text: str, digest: str) -> bool:
    # With another length, characters could move from the start of `text` into `salt`.
    return len(salt) == SALT_LENGTH and sha256((salt + text).encode()).hexdigest().startswith(digest)


def _to_json_text(value: JsonInput) -> str:
    if isinstance(value, bytes):
        return value.decode("utf-8-sig")
    return value if isinstance(value, str) else json.dumps(dict(value))


def _pop_signature(content: Any) -> tuple[str, bytes]:
    """Remove `signature.value` from `content`, and return the key id and the decoded value."""
    match content:
        case {"format": str(name), "signature": {"alg": str(algorithm), "kid": str(key_id), "value": str(value)}}:
            if (name, algorithm) != (FORMAT, ALGORITHM):
                raise ValueError(f"expected {FORMAT} with {ALGORITHM}, not {name!r} with {algorithm!r}")
            signature = base64url_decode(value)
            # The decoder ignores padding, unused bits and characters outside its alphabet.
            if base64url_encode(signature).decode() != value:
                raise ValueError("`signature.value` is not canonical base64url")
            del content["signature"]["value"]
            return key_id, signature
    raise ValueError("expected an object with `format`, and a `signature` with `alg`, `kid` and `value`")


def _find_key(keys: JsonInput, key_id: str) -> Ed25519PublicKey:
    try:
        key_set = json.loads(_to_json_text(keys))
        candidates = [*key_set["keys"], *key_set.get("retired_keys", ())]
        key = next((jwt.PyJWK(jwk).key for jwk in candidates if jwk.get("kid") == key_id), None)
    except (ValueError, TypeError, AttributeError, KeyError, jwt.PyJWTError) as error:
        raise BadEvidence(f"`keys` is not a JSON Web Key Set: {error!r}") from error
    if not isinstance(key, Ed25519PublicKey):
        raise BadEvidence(f"`keys` has no Ed25519 public key with the id {key_id!r}.")
    return key
