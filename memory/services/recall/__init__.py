"""Recall: index what is believed, and rank it for a question."""
