"""CSV and GeoJSON exports of the board, and the activity log."""

import csv
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

from django.http import HttpResponse, JsonResponse
from django.utils.http import content_disposition_header

from memory.domain.policy import Policy
from memory.services.activity_log import load_activity_log
from memory.services.audit import AuditQuery
from memory.services.board import BoardQuery, BoardRow
from memory.services.board_tables import BoardExport, load_board_export
from memory.services.formatting import format_value, is_plausible_time
from memory.services.schemas import to_datetime
from memory.views.board import describe_filter
from memory.views.request_context import TenantRequest, require_tenant_member

FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r", "\n", "＝", "＋", "－", "＠")
# These names are unlikely to collide with predicates, and an import ignores them.
BUILT_IN_COLUMNS = ("id", "in charge", "welfare", "last updated")
SCOPE_COLUMNS = ("as known at", "observed by", "filtered to")


@require_tenant_member
def export_board_csv(tenant_request: TenantRequest) -> HttpResponse:
    query = tenant_request.parse(BoardQuery)
    board = load_board_export(tenant_request.caller, query)
    scope = _describe_scope(tenant_request, query, board)
    records = [_build_column_values(tenant_request, board.policy, row) for row in board.rows]
    predicate_names = [*board.policy.literal_predicates, *(name for record in records for name in record)]
    column_names = list(dict.fromkeys([*BUILT_IN_COLUMNS, *predicate_names]))
    rows = ([*map(record.get, column_names), *scope.values()] for record in records)
    filename = f"{_build_board_name(tenant_request, query, board)}.csv"
    return _build_csv_response(tenant_request, filename, [[*column_names, *scope], *rows])


@require_tenant_member
def export_board_geojson(tenant_request: TenantRequest) -> HttpResponse:
    query = tenant_request.parse(BoardQuery)
    board = load_board_export(tenant_request.caller, query, with_markers=True)
    scope = _describe_scope(tenant_request, query, board)
    points = {marker.subject: {"type": "Point", "coordinates": [marker.lon, marker.lat]} for marker in board.markers}
    features = [
        {
            "type": "Feature",
            "id": row.subject,
            "geometry": points.get(row.subject),
            "properties": _build_column_values(tenant_request, board.policy, row) | scope,
        }
        for row in board.rows
    ]
    return JsonResponse(
        {"type": "FeatureCollection", **scope, "features": features},
        content_type="application/geo+json",
        headers=build_download_headers(tenant_request, f"{_build_board_name(tenant_request, query, board)}.geojson"),
    )


@require_tenant_member
def export_activity_log(tenant_request: TenantRequest) -> HttpResponse:
    """Render the activity log in the style of ICS form 214, as HTML or CSV."""
    query = tenant_request.parse(AuditQuery)
    log = load_activity_log(tenant_request.caller, query)
    if tenant_request.params.get("as") != "csv":
        return tenant_request.render("memory/activity.html", query=query, log=log)
    header = ["event", "time", "by", "subject", "activity", "observed", "from"]
    truncation_row = [None, None, None, None, f"Events before number {log.older_cursor} are left out.", None, None]
    rows = (
        [
            event.seq,
            _format_local_time(tenant_request, event.at),
            event.actor.name,
            event.subject,
            text,
            None if observed_at is None else _format_local_time(tenant_request, observed_at),
            author,
        ]
        for event, author, observed_at, text in log.rows
    )
    filename = f"activity-{_format_filename_time(tenant_request, tenant_request.overview.now)}.csv"
    return _build_csv_response(tenant_request, filename, [header, *[truncation_row] * bool(log.older_cursor), *rows])


def _describe_scope(tenant_request: TenantRequest, query: BoardQuery, board: BoardExport) -> dict[str, str]:
    """Return those of SCOPE_COLUMNS that apply, with their values. None applies to the whole current board."""
    values = (
        _format_local_time(tenant_request, board.known_at) if tenant_request.time_filter.is_active else "",
        "" if query.valid_at is None else _format_local_time(tenant_request, query.valid_at),
        describe_filter(query, tenant_request.overview.policy),
    )
    return {name: value for name, value in zip(SCOPE_COLUMNS, values, strict=True) if value}


def _build_board_name(tenant_request: TenantRequest, query: BoardQuery, board: BoardExport) -> str:
    """Return the file name of a board export, without the tenant or the extension."""
    parts = ["board", "as-known"] if tenant_request.time_filter.is_active else ["board"]
    parts.append(_format_filename_time(tenant_request, board.known_at))
    if query.valid_at is not None:
        parts += ["observed-by", _format_filename_time(tenant_request, query.valid_at)]
    return "-".join([*parts, "filtered"] if describe_filter(query, tenant_request.overview.policy) else parts)


def _build_column_values(tenant_request: TenantRequest, policy: Policy, row: BoardRow) -> dict[str, Any]:
    """Return the values of `row` by column name. Unknown predicates are omitted, so their CSV cells are empty."""
    lead = row.lead
    built_in_values = (
        row.subject,
        lead and lead.holder,
        _format_welfare(row),
        row.updated_at and _format_local_time(tenant_request, row.updated_at),
    )
    belief_values = {}
    for predicate, beliefs in row.beliefs.items():
        predicate_policy, values = policy.get_predicate_policy(predicate), [belief.value for belief in beliefs]
        column_name = f"{predicate} (belief)" if predicate in BUILT_IN_COLUMNS + SCOPE_COLUMNS else predicate
        belief_values[column_name] = values if predicate_policy and predicate_policy.many else values[0]
    return dict(zip(BUILT_IN_COLUMNS, built_in_values, strict=True)) | belief_values


def _format_welfare(row: BoardRow) -> str:
    """Format the welfare of every team with a lease on `row`, lead first."""
    states = (
        (lease, lease.welfare if lease.acknowledged else f"{lease.welfare}, not acknowledged") for lease in row.leases
    )
    return "; ".join(
        state if lease.role == "lead" else f"{lease.holder} in support: {state}" for lease, state in states
    )


def _to_local_time(tenant_request: TenantRequest, timestamp_ms: int) -> datetime:
    """Convert to the tenant's time zone. An implausible time stays in UTC, because converting it can overflow."""
    time = to_datetime(timestamp_ms)
    return time.astimezone(tenant_request.overview.policy.time_zone) if is_plausible_time(timestamp_ms) else time


def _format_local_time(tenant_request: TenantRequest, timestamp_ms: int) -> str:
    return _to_local_time(tenant_request, timestamp_ms).isoformat(timespec="seconds")


def _format_filename_time(tenant_request: TenantRequest, timestamp_ms: int) -> str:
    return f"{_to_local_time(tenant_request, timestamp_ms):%Y%m%d-%H%M}"


def _build_csv_response(tenant_request: TenantRequest, filename: str, rows: Iterable[Iterable[Any]]) -> HttpResponse:
    # The byte order mark makes Excel decode the file as UTF-8.
    response = HttpResponse(
        "\ufeff", "text/csv; charset=utf-8", headers=build_download_headers(tenant_request, filename)
    )
    csv.writer(response).writerows(map(_escape_cells, rows))
    return response


def _escape_cells(values: Iterable[Any]) -> Iterator[Any]:
    """Format `values` as CSV cells, prefixing an apostrophe to text that a spreadsheet would evaluate as a formula."""
    for value in values:
        if value in (None, "") or type(value) in (int, float):
            yield value
        else:
            text = "; ".join(map(format_value, value)) if isinstance(value, list) else format_value(value)
            yield f"'{text}" if text.lstrip(" ").startswith(FORMULA_PREFIXES) else text


def build_download_headers(tenant_request: TenantRequest, filename: str) -> dict[str, str]:
    """Return the headers that save a response as `filename`, prefixed with the tenant's slug."""
    return {"Content-Disposition": content_disposition_header(True, f"{tenant_request.tenant.slug}-{filename}") or ""}
