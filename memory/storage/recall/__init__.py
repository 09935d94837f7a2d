"""The indexes behind recall. They are derived from a tenant's graph, and stored in graphs of their own."""
