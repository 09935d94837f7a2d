"""Execute an import plan. Execution is idempotent, so it can be restarted after an interruption."""

from collections.abc import Callable

from memory.accounts import accounts
from memory.accounts.models import Tenant
from memory.domain.errors import ConflictError
from memory.imports.models import Basemap
from memory.imports.plan import ImportPlan
from memory.imports.planning import RefusedFileError
from memory.services import imports, sources
from memory.services.caller import COORDINATORS, Caller


def compute_row_changes(caller: Caller, plan: ImportPlan) -> imports.RowChanges:
    return imports.compare_rows(caller, plan.source, plan.rows, overwrite=plan.options.overwrite)


def execute_plan(
    tenant: Tenant, caller: Caller, file_name: str, plan: ImportPlan, on_progress: Callable[[int, int], object]
) -> str:
    """Write the basemap, teams and rows of `plan`, and return a summary for the user."""
    caller.require_role(COORDINATORS)
    if not plan.is_runnable:
        raise RefusedFileError(f"Nothing was imported. {plan.refusal or plan.questions[0].text}")
    messages, document = [], plan.document
    if document.shapes and (plan.kind == "map" or document.is_osm):
        Basemap.save_features(tenant, document.shapes, osm=document.is_osm)
        messages.append(f"Drew the map from {len(document.shapes):,} shapes.")
    if plan.teams:
        total_added = sum(_add_team(caller, name, role) for name, role in plan.teams.items())
        messages.append(f"Added {total_added:,} of {len(plan.teams):,} teams.")
    if plan.rows:
        changes, total_added = compute_row_changes(caller, plan), 0
        for processed_count, added_count in imports.write_rows(caller, file_name, changes):
            total_added = added_count
            on_progress(processed_count, len(changes.rows))
        messages.append(
            f"Added {total_added:,} of {len(plan.rows):,} rows{f', as the source {plan.source}' * bool(total_added)}."
        )
        if total_added < len(plan.rows):
            messages.append(f"Already imported: {len(plan.rows) - total_added:,}.")
        if changes.outranked:
            messages.append(f"Values left as they had been reported: {len(changes.outranked):,}.")
    return " ".join(messages)


def _add_team(caller: Caller, name: str, role: str) -> bool:
    try:
        accounts.register_agent(caller, sources.AgentIn(name=name, role=role))
    except ConflictError:
        return False
    return True
