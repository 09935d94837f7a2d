"""A second copy of every log outside the graph database, and log export and import."""
