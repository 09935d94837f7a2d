"""The template tag that loads an exercise's progress."""

from django import template

from exercises import runner
from memory.views.request_context import TenantRequest

register = template.Library()


@register.simple_tag
def get_exercise_progress(request: TenantRequest) -> runner.Progress | None:
    return runner.get_progress(request.caller) if request.tenant.exercise else None
