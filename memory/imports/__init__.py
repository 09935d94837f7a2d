"""Import a tenant's subjects, teams and basemap from uploaded files."""
