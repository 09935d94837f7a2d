"""Email and signed webhook notifications, generated from the event log."""
