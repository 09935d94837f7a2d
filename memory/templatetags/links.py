"""Tags that link to a tenant's pages. They are built-ins in every template.

On a rewound page, a link to a page that can rewind keeps the time. Mark any other link with `render_present_marker`.
"""

import re
from functools import lru_cache
from urllib.parse import urlencode

from django import template
from django.template import Context
from django.urls import reverse
from django.utils.html import escape, format_html
from django.utils.safestring import mark_safe

from memory.domain.playbooks.content import get_playbook_name
from memory.services import formatting
from memory.services.beliefs import BeliefView
from memory.views.time_filter import TimeFilter

register = template.Library()

_ID_PLACEHOLDER = "ID"
_STALE_BADGE_HTML = ' <span class="tag stale">stale</span>'
_NO_TIME_FILTER = TimeFilter()


@register.simple_tag(takes_context=True)
def build_page_url(context: Context, url_name: str, **parameters: object) -> str:
    """Return the URL of the tenant's page `url_name`, with the query `parameters`."""
    return _reverse_url(url_name, context["tenant"].slug) + _build_query_string(context, url_name, parameters)


@register.simple_tag(takes_context=True)
def build_url(context: Context, url_name: str, id_: str) -> str:
    """Return the URL for `url_name` and `id_`. Unlike `url`, this does not escape `id_`, which must be
    server-generated.
    """
    path = _reverse_url(url_name, context["tenant"].slug, _ID_PLACEHOLDER).replace(_ID_PLACEHOLDER, id_)
    return path + _build_query_string(context, url_name, {})


@register.simple_tag(takes_context=True)
def render_present_marker(context: Context) -> str:
    """Return the suffix for the text of a link that leaves the time of a rewound page."""
    return " (now)" if _get_time_filter(context).is_active else ""


@register.simple_tag(takes_context=True)
def render_subject_link(context: Context, name: str) -> str:
    if playbook_name := get_playbook_name(name):
        url = build_page_url(context, "playbook", name=playbook_name)
        label = formatting.format_subject(name) + render_present_marker(context)
        return format_html('<a class="text-link" href="{}">{}</a>', url, label)
    return _render_name_link(context, "subject", name)


@register.simple_tag(takes_context=True)
def render_source_link(context: Context, name: str) -> str:
    return _render_name_link(context, "source", name)


@register.simple_tag(takes_context=True)
def render_belief_links(context: Context, beliefs: list[BeliefView]) -> str:
    """Render links to `beliefs` without a template. A board has hundreds, and a template for each costs a third of its
    render time.
    """
    links = (
        format_html(
            '<a class="text-link{}" href="{}" title="From {}{}. Why?">{}</a>',
            " grave" * belief.grave,
            build_url(context, "fact", belief.fact),
            belief.source,
            f", approved by {' and '.join(belief.approved_by)}" if belief.approved_by else "",
            formatting.format_value(belief.value, 120),
        )
        + _STALE_BADGE_HTML * belief.stale
        for belief in beliefs
    )
    return mark_safe(", ".join(links))


@register.simple_tag(takes_context=True)
def render_note(context: Context, text: str) -> str:
    """Escape `text`, and replace each bracketed fact, approval or alert id with a link."""

    def render_link(match: re.Match[str]) -> str:
        url_name, link_text = (
            ("fact", "why") if match[1].startswith("f") else ("item", f"open{render_present_marker(context)}")
        )
        return format_html('<a href="{}">[{}]</a>', build_url(context, url_name, match[1]), link_text)

    return mark_safe(re.sub(r"\[([faq][0-9a-f]{24})\]", render_link, escape(formatting.format_value(text))))


def _render_name_link(context: Context, url_name: str, name: str) -> str:
    return format_html('<a class="text-link" href="{}">{}</a>', build_page_url(context, url_name, name=name), name)


def _get_time_filter(context: Context) -> TimeFilter:
    return context.get("time_filter") or _NO_TIME_FILTER


def _build_query_string(context: Context, url_name: str, parameters: dict[str, object]) -> str:
    query = {**parameters, **_get_time_filter(context).get_link_parameters(url_name)}
    return f"?{urlencode(query)}" if query else ""


@lru_cache(maxsize=1000)
def _reverse_url(url_name: str, *args: str) -> str:
    """Cache `reverse`. A board has hundreds of links, and uncached calls cost a fifth of its render time."""
    return reverse(url_name, args=args)
