"""Passing a lease to another agent, with a read-back."""
