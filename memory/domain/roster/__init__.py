"""Calls, roll calls and pauses of agents."""
