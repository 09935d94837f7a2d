"""The console's navigation links, for the pages of every app."""

from typing import NamedTuple

from django import template
from django.urls import reverse

from memory.assistant import crew
from memory.views.request_context import TenantRequest

register = template.Library()


class Link(NamedTuple):
    title: str
    address: str
    current: bool


@register.simple_tag
def build_navigation(tenant_request: TenantRequest) -> dict[str, list[Link]]:
    policy, exercise = tenant_request.overview.policy, tenant_request.tenant.exercise
    current_url_name = tenant_request.request.resolver_match.url_name if tenant_request.request.resolver_match else None
    has_radio_tab = policy.is_field_work and policy.leases.on_silence == "ask"
    has_rules_tab = bool(policy.actions) or not policy.is_field_work

    def build_links(*pages: tuple[str, str, object]) -> list[Link]:
        """Each page is a tuple of its title, its URL names (its own first, then its sub-pages') and its visibility."""
        return [
            Link(title, reverse(names.split()[0], args=[tenant_request.tenant.slug]), current_url_name in names.split())
            for title, names, is_visible in pages
            if is_visible
        ]

    return {
        "main": build_links(
            ("Inbox", "inbox decisions item notifications", True),
            ("Board", "board subject paper-board", True),
            ("Map", "map", policy.is_field_work and "lat" in policy.predicates),
            (policy.apply_vocabulary("Teams"), "teams", True),
            ("Radio", "radio", tenant_request.caller.is_coordinator and has_radio_tab),
            ("Rules", "rules", has_rules_tab),
            ("Playbooks", "playbooks playbook", not policy.is_field_work),
            ("Checks", "checks", policy.checks),
            ("Assistant", "assistant", True),
            ("Crew", "crew", crew.has_crew_roles(policy)),
            ("Graph", "graph", True),
            ("Search", "search", True),
        ),
        "more": build_links(
            ("Story", "exercise", exercise),
            ("Swarm", "swarm", exercise == "earthquake"),
            ("Drills", "drills", exercise),
            ("Report or correct", "radio", tenant_request.caller.is_coordinator and not has_radio_tab),
            ("Rules", "rules", not has_rules_tab),
            ("Playbooks", "playbooks playbook", policy.is_field_work),
            ("Sources", "sources source", True),
            ("In doubt", "doubts", True),
            ("Shift brief", "brief", True),
            ("Activity log", "activity", True),
            ("Audit log", "audit event", True),
            ("Lessons", "lessons", True),
            ("Connect an agent", "connect", tenant_request.caller.is_admin),
            ("Import", "imports import", tenant_request.caller.is_coordinator),
            ("People and policy", "settings", True),
        ),
    }
