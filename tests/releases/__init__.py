"""Data directories written by released versions. The secrets in them are for tests only."""
