"""Read-only MCP tools, available to every role."""

from typing import Annotated, Any

from pydantic import BaseModel, Field

from memory.accounts import organisations
from memory.api.mcp import results
from memory.api.mcp.results import MAX_LIST_ITEMS, First, Latest
from memory.api.mcp.tool import DEFAULT_LIMIT, Tool
from memory.domain.names import Name
from memory.domain.policy import Policy
from memory.services import (
    alerts,
    approvals,
    beliefs,
    board,
    caller_profile,
    dossier,
    explanation,
    facts,
    handovers,
    leases,
    revocation,
    search,
    sessions,
    sources,
    task_queue,
)
from memory.services.caller import Caller
from memory.services.formatting import describe_alert_kind
from memory.services.leases import LeaseView
from memory.services.overview import get_tenant_state
from memory.services.schemas import MAX_PAGE_SIZE, Id, InputSchema, Page, Paging

Limit = Annotated[int, Field(default=DEFAULT_LIMIT, ge=1, le=MAX_PAGE_SIZE, description="Of each list.")]


class Offer(BaseModel):
    id: str
    subject: str
    holder: str


class Briefing(caller_profile.Me):
    leases: First[LeaseView] = Field(description="Yours.")
    offers: First[Offer] = Field(description="Handovers that wait for your `take_over`.")


class SubjectQuery(Paging):
    free: bool = Field(default=False, description="Only open tasks that nobody leads.")


class BeliefQuery(beliefs.BeliefQuery):
    memories: bool = Field(default=False, description="Also list memories.")


class FactIdInput(InputSchema):
    fact: Id


class Why(BaseModel):
    account: str
    fact: results.WholeFact
    belief: results.Belief | None
    cites: First[results.Fact]
    leases: Latest[results.Lead] = Field(description="For a fenced fact, the leads since its writer's.")


class DossierQuery(dossier.DossierQuery):
    limit: Limit


class Dossier(BaseModel):
    seq: int
    subject: str
    aliases: First[str]
    leases: First[LeaseView]
    beliefs: list[results.Belief]
    memories: list[results.Belief] = Field(description="The newest. `recall` finds others.")
    facts: list[results.Fact] = Field(description="Believed or not, newest first.")
    notes: list[results.Note]
    approvals: list[results.Approval]
    alerts: list[results.Alert]
    complete: bool = Field(description="If not, raise `limit` or call `beliefs`.")


class InboxQuery(InputSchema):
    subject: Name | None = None
    limit: Limit


class Inbox(BaseModel):
    seq: int
    alerts: list[results.Alert] = Field(description="Urgent ones first.")
    approvals: list[results.Approval]
    complete: bool = Field(description="If not, raise `limit` or name a `subject`.")


class RadiusQuery(revocation.RadiusQuery):
    source: Name


class BlastRadius(Page[results.Fact]):
    count: int
    belief_count: int = Field(description="Of beliefs that would change.")
    stale_count: int
    approvals: First[results.Approval] = Field(description="They would be void.")
    leases: First[str]


def _get_briefing(caller: Caller, _: InputSchema) -> dict[str, Any]:
    return dict(caller_profile.get_caller_profile(caller)) | {
        "leases": leases.list_leases(caller, leases.LeaseQuery(holder=caller.name)).items,
        "offers": handovers.list_handovers(caller, handovers.HandoverQuery(to=caller.name)).items,
    }


def _list_subjects(caller: Caller, query: SubjectQuery) -> dict[str, Any]:
    def build_item(name: str, active_leases: object, subject_beliefs: list[beliefs.BeliefView]) -> dict[str, Any]:
        return {
            "subject": name,
            "leases": active_leases,
            "beliefs": subject_beliefs,
            "more_beliefs": len(subject_beliefs) > MAX_LIST_ITEMS,
        }

    if query.free:
        tasks = task_queue.list_tasks(caller, query)
        return {"items": [build_item(task.subject, [], task.beliefs) for task in tasks.items], "next": tasks.next}
    rows, cursor = board.list_rows_in_creation_order(caller, query)
    items = [
        build_item(
            row.subject,
            row.leases,
            [belief for predicate_beliefs in row.beliefs.values() for belief in predicate_beliefs],
        )
        for row in rows
    ]
    return {"items": items, "next": cursor}


def _get_dossier(caller: Caller, query: DossierQuery) -> dict[str, Any]:
    full_dossier = dossier.get_dossier(caller, query)
    section_names = ("beliefs", "memories", "facts", "notes", "approvals", "alerts")
    pages = {name: getattr(full_dossier, name) or Page(items=[], next=None) for name in section_names}
    sections = {name: page.items[: query.limit] for name, page in pages.items()}
    is_complete = all(page.next is None and len(page.items) <= query.limit for page in pages.values())
    return (
        dict(full_dossier)
        | sections
        | {
            "leases": full_dossier.leases or [],
            "alerts": _add_alert_descriptions(get_tenant_state(caller).policy, sections["alerts"]),
            "complete": is_complete,
        }
    )


def _list_stale_facts(caller: Caller, query: facts.DisputeQuery) -> Page[facts.FactView]:
    return facts.list_facts(caller, facts.FactQuery.model_construct(**dict(query), status="active", stale=True))


def _get_inbox(caller: Caller, query: InboxQuery) -> dict[str, Any]:
    state = get_tenant_state(caller)
    alert_views, has_more_alerts = alerts.list_top_alerts(caller, query.subject, query.limit)
    approval_query = approvals.ApprovalQuery(status="pending", subject=query.subject, limit=query.limit)
    pending_page = approvals.list_approvals(caller, approval_query)
    is_complete = not (has_more_alerts or pending_page.next)
    return {
        "seq": state.seq,
        "alerts": _add_alert_descriptions(state.policy, alert_views),
        "approvals": pending_page.items,
        "complete": is_complete,
    }


def _add_alert_descriptions(policy: Policy, alert_views: list[alerts.AlertView]) -> list[dict[str, Any]]:
    return [dict(alert) | {"about": describe_alert_kind(policy, alert.kind)} for alert in alert_views]


TOOLS = (
    Tool(
        "briefing",
        "Call this first. Who you are, the predicates that you may write, the leases that you hold, and the time.",
        InputSchema,
        Briefing,
        _get_briefing,
    ),
    Tool(
        "subjects",
        "List the subjects (the entities that reports and leases refer to), each with its lead and beliefs.",
        SubjectQuery,
        Page[results.Subject],
        _list_subjects,
    ),
    Tool(
        "beliefs",
        "What the memory holds now or, with `known_at` or `valid_at`, at a past time. What is absent is unknown, "
        "never zero. A stale belief rests on something that is no longer believed: do not act on it.",
        BeliefQuery,
        Page[results.Belief],
        beliefs.list_beliefs,
    ),
    Tool(
        "search",
        "Find beliefs whose subject, predicate, value or note has every word of `q`.",
        search.SearchQuery,
        Page[results.Belief],
        search.search_beliefs,
    ),
    Tool(
        "dossier",
        "All about one subject: its lead, beliefs, latest facts whether believed or not, notes, and open items.",
        DossierQuery,
        Dossier,
        _get_dossier,
    ),
    Tool(
        "why",
        "Explain one fact: who wrote it, from what, what it rests on, and why it is or is not believed.",
        FactIdInput,
        Why,
        lambda caller, arguments: explanation.explain_fact(caller, arguments.fact),
    ),
    Tool(
        "facts",
        "Claims whether or not they are believed. `status` refused or quarantined gives those that were held back.",
        facts.FactQuery,
        Page[results.Fact],
        facts.list_facts,
    ),
    Tool(
        "disputes",
        "Claims that are quarantined for human review, each with the belief that it contradicts.",
        facts.DisputeQuery,
        Page[results.Dispute],
        facts.list_disputes,
    ),
    Tool(
        "stale_conclusions",
        "Believed facts that rest on something no longer believed. Report yours afresh, or retract them.",
        facts.DisputeQuery,
        Page[results.Fact],
        _list_stale_facts,
    ),
    Tool(
        "sources",
        "The agents, people and feeds that supply facts, with the trust in each and whether it is revoked.",
        Paging,
        Page[sources.SourceView],
        sources.list_sources,
    ),
    Tool(
        "blast_radius",
        "What would be withdrawn if a person revoked this source. It changes nothing.",
        RadiusQuery,
        BlastRadius,
        lambda caller, query: revocation.preview_revocation(caller, query.source, query),
    ),
    Tool(
        "inbox",
        "What waits for a person: open alerts and pending approvals. Only a person can close them.",
        InboxQuery,
        Inbox,
        _get_inbox,
    ),
    Tool(
        "sessions",
        "What people have asked the assistant, its answers, and whether those are out of date.",
        sessions.TurnQuery,
        Page[results.Turn],
        sessions.list_turns,
    ),
    Tool(
        "lessons",
        "What this organisation's finished exercises and operations have taught, with the figures of each run.",
        InputSchema,
        Page[results.Lesson],
        lambda caller, _: organisations.list_lessons(caller),
    ),
)
