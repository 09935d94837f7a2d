"""Guarded actions: proposal, edit, execution and outcome."""
