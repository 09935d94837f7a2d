"""Console pages for a tenant's data, and the code shared by all console pages."""
