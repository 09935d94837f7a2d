"""The HTTP API: parse, authenticate, delegate."""
