"""Tenants, users and tokens: the authentication and membership data in Django's database."""
