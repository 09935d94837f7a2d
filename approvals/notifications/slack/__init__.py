"""Slack: messages with buttons, and the Socket Mode connection that receives their clicks."""
