"""The incident exercise: three agents handle a latency incident, and two of their sources are compromised."""
