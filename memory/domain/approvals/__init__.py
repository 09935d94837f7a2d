"""Approvals: what a person must decide."""
