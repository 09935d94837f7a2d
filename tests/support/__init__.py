"""Harnesses, fixtures and reference models that the tests share."""
