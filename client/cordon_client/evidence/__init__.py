"""Offline verification of an approval's evidence document."""

from cordon_client.evidence.verification import verify_evidence

__all__ = ["verify_evidence"]
