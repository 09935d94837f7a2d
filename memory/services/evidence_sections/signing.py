"""Sign and encode evidence documents. docs/evidence.md specifies the signed bytes."""

import json
from typing import Any

from django.conf import settings
from jwt.utils import base64url_encode

from memory.services import grants
from memory.services.evidence_sections.schemas import DocumentSignature, EvidenceDocument

FORMAT = "cordon.evidence.v1"


def sign_document(**fields: Any) -> EvidenceDocument:
    """Return the document that has `fields`, with its `format` and `signature`."""
    signature = DocumentSignature(alg=grants.ALGORITHM, kid=grants.get_public_key(settings.SECRET_KEY)["kid"], value="")
    document = EvidenceDocument(format=FORMAT, signature=signature, **fields)
    content = document.model_dump(exclude={"signature": {"value"}})
    canonical_json = json.dumps(content, ensure_ascii=False, sort_keys=True, separators=(",", ":"))
    # The signing input of a JWT starts with an encoded JSON header and has no newline, so it never equals this message.
    message = f"{FORMAT}\n{canonical_json}".encode()
    document.signature.value = base64url_encode(grants.sign_message(message)).decode()
    return document


def encode_document(content: dict[str, Any]) -> bytes:
    """Encode a dumped document. The signature covers each number's spelling, which other encoders can change."""
    return f"{json.dumps(content, ensure_ascii=False, indent=2)}\n".encode()
