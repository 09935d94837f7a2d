"""Tests of real processes: start-up, crashes, installation and deployment."""
