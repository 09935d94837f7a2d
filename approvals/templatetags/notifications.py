"""Template filter that reports failing notification deliveries."""

from django import template

from approvals.notifications.targets import has_failing_deliveries

register = template.Library()
register.filter("has_failing_notifications", has_failing_deliveries)
