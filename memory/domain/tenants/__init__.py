"""Opening a tenant and changing its policy."""
