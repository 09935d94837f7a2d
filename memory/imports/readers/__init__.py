"""Read a file into a `Document`. These modules know file formats, and nothing of tenants or policies."""
