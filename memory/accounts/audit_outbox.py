"""Records access changes in the tenant's log through a transactional outbox in the accounts database.

A change and its outbox row commit together, so access can be revoked while the graph is unavailable.
"""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial

from django.db import transaction

from memory.accounts.models import PendingAccessChange, Tenant
from memory.domain.errors import DomainError
from memory.domain.tenants import rules as tenant_rules
from memory.domain.tenants.changes import AccessAction
from memory.services.schemas import to_ms

COMMAND_LINE_ACTOR = "command line"


def record_change(tenant: Tenant, actor: str, action: AccessAction, name: str = "", detail: str = "") -> None:
    PendingAccessChange.objects.create(tenant=tenant, actor=actor, action=action, name=name, detail=detail)
    transaction.on_commit(partial(flush_changes, [tenant]))


def flush_changes(tenant_list: Iterable[Tenant]) -> None:
    """Append each tenant's pending changes to its log, in order. After a DomainError, the worker retries later."""
    for tenant in tenant_list:
        with suppress(DomainError):
            for row in tenant.pending_access_changes.order_by("pk"):
                fields = row.key.hex, row.action, to_ms(row.created), row.name, row.detail
                tenant.build_caller(row.actor, "admin").commit(tenant_rules.record_access_change, *fields)  # type: ignore[arg-type]
                row.delete()
