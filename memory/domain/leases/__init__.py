"""Leases: who owns each subject, and what silence does."""
