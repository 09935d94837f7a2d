"""The JSON Lines format of a log. A signed checkpoint covers the events before it, and ends a complete file."""

from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator, Mapping
from hashlib import sha256
from typing import Any

import msgspec
from django.conf import settings
lazy import jwt

from memory.domain.errors import InvalidInputError
from memory.services import grants
from memory.storage.event_log import StoredEvent

# No slug contains a dot, so a checkpoint is never accepted as a grant, or a grant as a checkpoint.
_AUDIENCE = "cordon.checkpoint"


class _Line(msgspec.Struct, omit_defaults=True):
    event: tuple[int, str, str, list[str], list[str], int] | None = None
    checkpoint: str | None = None
    key: dict[str, Any] | None = None


def encode_log_lines(stored_events: Iterable[StoredEvent]) -> Iterator[bytes]:
    last_event = None
    for last_event in stored_events:
        yield msgspec.json.encode(_Line(last_event)) + b"\n"
    if last_event:
        checkpoint = grants.sign_jwt({"aud": _AUDIENCE, "seq": last_event.seq, "hash": last_event.hash})
        yield msgspec.json.encode(_Line(checkpoint=checkpoint, key=grants.get_public_key(settings.SECRET_KEY))) + b"\n"


class LogFile:
    """Parses a log file and verifies its checkpoints.

    Without `trusted_keys`, each checkpoint is verified with the key on its own line. `signers` collects the
    fingerprints of the keys.
    """

    def __init__(
        self, name: str, content: Iterable[bytes], trusted_keys: Mapping[str, dict[str, Any]] | None = None
    ) -> None:
        self.name, self._content, self._trusted_keys = name, content, trusted_keys
        self.signers: set[str] = set()

    def __iter__(self) -> Iterator[StoredEvent]:
        """Yield the events. Archive segments may overlap, so skip those that the previous checkpoint covers."""
        last_event: StoredEvent | None = None
        signed_seq = 0
        for line_number, text in enumerate(self._content, 1):
            try:
                line = msgspec.json.decode(text.removeprefix(BOM_UTF8), type=_Line) if text.strip() else _Line()
                if line.checkpoint:
                    signed_seq = max(signed_seq, self._verify_checkpoint(line, last_event, signed_seq))
            except (msgspec.DecodeError, jwt.PyJWTError, ValueError) as error:
                raise InvalidInputError({self.name: f"line {line_number} is not a valid log line: {error}"}) from None
            if line.event and line.event[0] > signed_seq:
                yield (last_event := StoredEvent(*line.event))
        if last_event is None or last_event.seq != signed_seq:
            raise InvalidInputError(
                {self.name: f"is truncated: no checkpoint follows event {last_event.seq if last_event else 0}"}
            )

    def _verify_checkpoint(self, line: _Line, last_event: StoredEvent | None, signed_seq: int) -> int:
        """Verify the checkpoint in `line` against `last_event`, and return its seq."""
        key_id = jwt.get_unverified_header(line.checkpoint or "").get("kid", "")
        if self._trusted_keys and key_id not in self._trusted_keys:
            recovery_hint = "If it was yours, run `prepare` once with the CORDON_SECRET_KEY of that time"
            raise InvalidInputError(
                {self.name: f"is signed by the key {key_id}, which this server does not know. {recovery_hint}"}
            )
        key = jwt.PyJWK(self._trusted_keys[key_id] if self._trusted_keys else line.key or {})
        claims = jwt.decode(line.checkpoint or "", key, algorithms=[grants.ALGORITHM], audience=_AUDIENCE)
        if claims["seq"] > signed_seq and (
            last_event is None or (last_event.seq, last_event.hash) != (claims["seq"], claims["hash"])
        ):
            raise ValueError(f"the checkpoint of event {claims['seq']} does not match the event before it")
        self.signers.add(sha256(key.key.public_bytes_raw()).hexdigest()[:16])
        return int(claims["seq"])
