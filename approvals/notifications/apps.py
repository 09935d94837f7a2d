from django.apps import AppConfig


class NotificationsConfig(AppConfig):
    name = "approvals.notifications"
    # The label is stored: it prefixes table names and migrations.
    label = "notices"
