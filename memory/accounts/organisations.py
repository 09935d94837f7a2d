"""Recording a run's lessons in its organisation's graph, and listing them for the organisation's tenants."""

from memory.accounts.models import Organisation, generate_graph_name
from memory.services import lessons
from memory.services.caller import Caller
from memory.services.lesson_extraction import extract_lessons
from memory.services.routes import route
from memory.services.schemas import Page


def get_or_create_organisation(slug: str) -> Organisation:
    Organisation(slug=slug).clean_fields()
    return Organisation.objects.get_or_create(slug=slug)[0]


def record_run_lessons(run_caller: Caller, organisation: Organisation, run_name: str, *, exercise: bool) -> None:
    if not organisation.graph:
        organisation.graph = generate_graph_name(f"lessons.{organisation.slug}")
        lessons.create_lesson_store(organisation.build_caller())
        # If two processes create the graph concurrently, the first conditional update wins.
        Organisation.objects.filter(pk=organisation.pk, graph="").update(graph=organisation.graph)
        organisation.refresh_from_db()
    lessons.record_lessons(
        organisation.build_caller(), run_caller.graph, run_name, exercise, extract_lessons(run_caller)
    )


@route("GET /lessons", tag="knowledge")
def list_lessons(caller: Caller) -> Page[lessons.Lesson]:
    """List the lessons from this organisation's finished exercises and archived tenants."""
    organisation = Organisation.objects.exclude(graph="").filter(tenants__slug=caller.tenant).first()
    return lessons.list_lessons(organisation.build_caller()) if organisation else Page(items=[], next=None)
