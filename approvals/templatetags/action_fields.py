"""Template filters that present an action as fields."""

from django import template

from approvals.services import action_fields

register = template.Library()
register.filter("list_action_fields", action_fields.list_action_fields)
register.filter("compare_actions", action_fields.compare_actions)
register.filter("summarize_action", action_fields.summarize_action)
