"""Sources, their trust and their revocation."""
