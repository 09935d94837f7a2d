"""Clock setbacks, restores and redactions."""
