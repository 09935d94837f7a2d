"""Scripted stories that use the same operations as any agent, each in its own tenant with a simulated clock."""
