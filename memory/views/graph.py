"""The graph page. It embeds nodes and edges as data, which static/graph.js renders."""

from collections.abc import Iterator, Mapping

from django.http import HttpResponse
from django.urls import reverse

from memory.services.citations import get_fact_state
from memory.services.formatting import format_value
from memory.services.subgraph import Subgraph, SubgraphQuery, load_subgraph
from memory.views.board import load_time_slider
from memory.views.request_context import TenantRequest, require_tenant_member

MAX_LABEL_LENGTH = 80

type GraphElement = Mapping[str, object]


@require_tenant_member
def show_graph(tenant_request: TenantRequest) -> HttpResponse:
    query = tenant_request.parse(SubgraphQuery)
    subgraph = load_subgraph(tenant_request.caller, query)
    elements = [*_build_nodes(tenant_request, subgraph), *_build_edges(subgraph)]
    return tenant_request.render(
        "memory/graph.html",
        subgraph_query=query,
        subgraph=subgraph,
        elements=elements,
        time_slider=load_time_slider(tenant_request),
    )


def _build_nodes(tenant_request: TenantRequest, subgraph: Subgraph) -> Iterator[GraphElement]:
    slug, policy = tenant_request.tenant.slug, tenant_request.overview.policy
    for source in subgraph.sources:
        yield {
            "id": f"source {source.name}",
            "kind": "feed" if source.kind == "feed" else "agent",
            "label": source.name,
            "status": "revoked" if source.revoked else "",
            "panel": reverse("source-panel", args=[slug], query={"name": source.name}),
        }
    for name in dict.fromkeys([*subgraph.subject_by_fact.values(), *subgraph.link_target_by_fact.values()]):
        focus_url = reverse("graph", args=[slug], query={"subject": name, **tenant_request.time_filter.parameters})
        yield {"id": f"subject {name}", "kind": "subject", "label": name, "focus": focus_url}
    for fact in subgraph.facts:
        yield {
            "id": fact.id,
            "kind": "fact",
            "parent": f"subject {subgraph.subject_by_fact[fact.id]}",
            "label": f"{policy.get_label(fact.predicate)}: {format_value(fact.value, MAX_LABEL_LENGTH)}",
            "status": get_fact_state(fact.status, fact.stale),
            "truncated": fact.id in subgraph.truncated_fact_ids,
            "panel": reverse("fact-panel", args=[slug, fact.id]),
        }


def _build_edges(subgraph: Subgraph) -> Iterator[GraphElement]:
    visible_fact_ids = {fact.id for fact in subgraph.facts}
    for fact in subgraph.facts:
        edges = [("origin", f"source {name}", fact.id) for name in dict.fromkeys((fact.writer, fact.source))]
        edges += [("supports", cited_id, fact.id) for cited_id in fact.derived_from if cited_id in visible_fact_ids]
        if fact.contradicts in visible_fact_ids:
            edges.append(("contradicts", fact.id, fact.contradicts))
        if fact.status == "active" and subgraph.link_target_by_fact.get(fact.id) not in (
            None,
            subgraph.subject_by_fact[fact.id],
        ):
            edges.append(("link", fact.id, f"subject {subgraph.link_target_by_fact[fact.id]}"))
        yield from ({"id": " ".join(edge), "kind": edge[0], "source": edge[1], "target": edge[2]} for edge in edges)
