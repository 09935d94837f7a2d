"""Tests that drive a running instance with Chromium."""
