"""Playbooks: procedures that are stored as facts under review."""
