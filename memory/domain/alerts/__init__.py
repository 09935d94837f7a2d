"""Alerts: what a person must see."""
