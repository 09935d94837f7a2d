"""Merging two names for one subject."""
