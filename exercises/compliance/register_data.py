"""The fictional company's compliance register before the audit."""

from typing import Any

CONSENT_GATE, SCHOOL_IMPORT, VENDOR = "consent gate", "school import", "identity vendor"
CONSENT_CLAIM, BILLING_CLAIM = "children have consent", "billing is encrypted"

INITIAL_REGISTER: dict[str, dict[str, Any]] = {
    "parental consent": {"kind": "provision", "governs": CONSENT_GATE},
    "security of payments": {"kind": "provision", "governs": "billing encryption"},
    CONSENT_GATE: {"kind": "control", "enabled": True, "watches": "child sign-up"},
    "billing encryption": {"kind": "control", "enabled": True, "watches": "billing"},
    "child sign-up": {"kind": "flow", "data": "children"},
    "billing": {"kind": "flow", "data": "payments", "premise": "Card data is encrypted at rest"},
    SCHOOL_IMPORT: {"kind": "flow", "data": "children", "bypasses": CONSENT_GATE, "premise": "Nobody uses it any more"},
    VENDOR: {"kind": "vendor", "handshake": False},
    CONSENT_CLAIM: {"kind": "claim", "topic": "consent"},
    BILLING_CLAIM: {"kind": "claim", "topic": "encryption"},
}
