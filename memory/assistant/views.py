"""Views for the assistant and incident crew pages."""

from django.conf import settings
from django.http import Http404, HttpResponse
from django.urls import reverse
from django_htmx.http import HttpResponseClientRedirect

from memory.assistant import crew, job_handlers
from memory.services import board, observations, sessions, sources
from memory.services.schemas import Listing, Paging
from memory.views.request_context import TenantRequest, build_no_content_response, require_tenant_member

# Showing an answer repeats its reads, to find out whether it is out of date.
PAGE_SIZE = 8
SUGGESTED_QUESTIONS = ("What needs me now?", "Why was the last report refused?", "What is disputed?")


@require_tenant_member
def show_assistant(tenant_request: TenantRequest) -> HttpResponse:
    query = tenant_request.parse(sessions.TurnQuery, newest_first=True, crew=False, limit=PAGE_SIZE)
    page = sessions.list_turns(tenant_request.caller, query)
    context = {"turns": page.items, "cursor": page.next, "session": query.session}
    return tenant_request.render(
        "assistant/assistant.html", model=settings.MODEL, suggestions=SUGGESTED_QUESTIONS, **context
    )


@require_tenant_member
def ask_assistant(tenant_request: TenantRequest) -> HttpResponse:
    turn = job_handlers.submit_question(tenant_request.caller, tenant_request.parse(job_handlers.QuestionIn))
    if turn.session != turn.id:
        return build_no_content_response()
    return HttpResponseClientRedirect(
        reverse("assistant", args=[tenant_request.tenant.slug], query={"session": turn.session})
    )


@require_tenant_member
def show_crew(tenant_request: TenantRequest) -> HttpResponse:
    if not crew.has_crew_roles(tenant_request.overview.policy):
        raise Http404
    caller, parameters = tenant_request.caller, tenant_request.params
    turn_query = tenant_request.parse(sessions.TurnQuery, crew=True, newest_first=True, limit=PAGE_SIZE)
    turns = sessions.list_turns(caller, turn_query)
    text_query = tenant_request.parse(Listing, newest_first=True, limit=PAGE_SIZE, cursor=parameters.get("texts", 0))
    recent_observations = observations.list_observations(caller, text_query)
    return tenant_request.render(
        "assistant/crew.html",
        model=settings.MODEL,
        turns=turns.items,
        cursor=turns.next,
        observations=recent_observations.items,
        observation_cursor=recent_observations.next,
        subjects=[row.subject for row in board.list_rows_in_creation_order(tenant_request.caller, Paging())[0]],
        feeds=[
            source for source in sources.list_sources(tenant_request.caller, Paging()).items if source.kind == "feed"
        ],
    )


@require_tenant_member
def submit_crew_observation(tenant_request: TenantRequest) -> HttpResponse:
    job_handlers.submit_crew_observation(tenant_request.caller, tenant_request.parse(job_handlers.CrewObservationIn))
    return build_no_content_response()


@require_tenant_member
def submit_crew_task(tenant_request: TenantRequest) -> HttpResponse:
    overrides = {} if tenant_request.params.get("task") == "answer" else {"question": None}
    job_handlers.submit_crew_task(tenant_request.caller, tenant_request.parse(job_handlers.CrewTaskIn, **overrides))
    return build_no_content_response()
