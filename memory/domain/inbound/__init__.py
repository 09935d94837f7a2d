"""Alerts received from monitoring systems."""
