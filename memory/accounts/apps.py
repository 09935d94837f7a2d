from django.apps import AppConfig


class AccountsConfig(AppConfig):
    name = "memory.accounts"
    # The label is stored: it prefixes table names and migrations.
    label = "access"
    verbose_name = "Tenants and access"
