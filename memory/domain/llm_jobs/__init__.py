"""Observations and questions that wait for a language model."""
