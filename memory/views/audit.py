"""The audit log page, and the event page with its before-and-after comparison."""

from django.http import HttpResponse

from memory.services import audit_log, event_effects
from memory.services.audit import AuditQuery
from memory.services.event_feed import EventQuery, list_events
from memory.views.exports import build_download_headers
from memory.views.request_context import TenantRequest, require_tenant_member

PAGE_SIZE = 60
EVENT_KIND_LABELS = {
    "report": "Reports",
    "belief": "Changes of belief",
    "lease": "Leases and welfare",
    "approval": "Approvals",
    "alert": "Alerts",
    "action": "Actions",
    "handover": "Handovers",
    "source": "Sources and imports",
    "agent": "Check-ins and agents",
    "access": "People, tokens and archiving",
    "policy": "Policy",
    "log": "Restores and redactions",
}


@require_tenant_member
def show_audit_log(tenant_request: TenantRequest) -> HttpResponse:
    page = audit_log.load_audit_page(tenant_request.caller, tenant_request.parse(AuditQuery), PAGE_SIZE)
    statistics = page.statistics
    summaries = [
        ("Written", statistics.counts["written"], "delay, where dated", "delay"),
        ("Believed on arrival", statistics.counts["believed"], "", ""),
        ("Fenced", len(statistics.fenced_fact_ids), "delay", "fenced delay"),
        ("Escalated", statistics.counts["escalated"], "until seen", "seen"),
        ("Waited for a person", statistics.counts["asked"], "until decided", "decided"),
    ]
    return tenant_request.render(
        "memory/audit.html",
        rows=page.rows,
        is_scan_limited=len(page.rows) < PAGE_SIZE and page.older_cursor,
        older_cursor=page.older_cursor,
        kinds=EVENT_KIND_LABELS.items(),
        statistics=[
            (*cells, *map(statistics.durations[histogram_name].get_percentile, (50, 95)))
            for *cells, histogram_name in summaries
        ],
        counted_seq=statistics.seq if statistics.seq < page.seq else None,
    )


@require_tenant_member
def show_event(tenant_request: TenantRequest, seq: int) -> HttpResponse:
    query = tenant_request.parse(event_effects.EventEffectsQuery)
    effects = event_effects.load_event_effects(tenant_request.caller, seq, query)
    [event] = list_events(tenant_request.caller, EventQuery(after=seq - 1, limit=1)).items
    if tenant_request.params.get("as") == "json":
        headers = build_download_headers(tenant_request, f"event-{seq}.json")
        return HttpResponse(event.model_dump_json(), "application/json", headers=headers)
    return tenant_request.render(
        "memory/event.html",
        event=event,
        query=query,
        cursor=query.cursor + 1 if query.cursor + 1 < effects.part_count else None,
        **effects._asdict(),
    )
