"""Exports a tenant's log as a file, and restores a tenant from one."""

from collections.abc import Iterator

from memory.accounts.models import Tenant, generate_graph_name
from memory.archive import log_format, log_shipping
from memory.domain.errors import ConflictError
from memory.domain.events import Event
from memory.domain.tenants import rules as tenant_rules
from memory.domain.tenants.changes import AccessChanged
from memory.services import graph_rebuild
from memory.services.caller import Caller
from memory.storage.engine import Graph
from memory.storage.event_log import deserialize_event, read_events
from memory.storage.graph_comparison import VerificationResult
from memory.storage.hash_chain import ChainVerifier, iter_stored_events
from memory.storage.shadow_graph import detect_replacement, lock_graph


def export_log(tenant: Tenant) -> Iterator[bytes]:
    with detect_replacement(graph := Graph(tenant.graph)):
        verifier, end_seq = ChainVerifier(), tenant.build_caller().create_reader().seq
        yield from log_format.encode_log_lines(verifier.verify_events(iter_stored_events(graph, 1, end_seq)))
        verifier.verify_end(end_seq)


def restore_tenant(slug: str, log_file: log_format.LogFile, *, complete: bool) -> VerificationResult:
    """Restore `log_file` as the tenant `slug`, which must be new or have no events that the file lacks."""
    tenant = Tenant.objects.filter(slug=slug).first() or Tenant(slug=slug, graph=generate_graph_name(slug))
    old_caller, tenant.graph = tenant.build_caller(), generate_graph_name(slug)
    tenant.full_clean()
    comparison = graph_rebuild.restore_graph(tenant.build_caller(), log_file, complete=complete)
    try:
        with lock_graph(Graph(old_caller.graph)) as lock_expires_at:
            seq, access_events = _split_trailing_access_events(old_caller) if lock_expires_at else (0, [])
            # Event 1 only creates the tenant.
            if seq > 1 and not graph_rebuild.has_same_log_prefix(tenant.graph, old_caller.graph, seq):
                raise ConflictError(
                    "ahead", f"{slug} holds events that this file does not. Restore it under another slug."
                )
            for event in access_events:
                _copy_access_event(tenant, event)
            tenant.save()
            Graph(old_caller.graph).delete()
    except ConflictError:
        Graph(tenant.graph).delete()
        raise
    log_shipping.ship_log(tenant.build_caller(), lock_timeout=30)
    return comparison


def _split_trailing_access_events(caller: Caller) -> tuple[int, list[Event]]:
    """Return the last seq that is not an access change, and the events after it. Memberships survive a restore."""
    reader, events = caller.create_reader(), list[Event]()
    for seq in range(reader.seq, 0, -1):
        [event] = map(deserialize_event, read_events(reader.graph, seq, seq))
        if not isinstance(event.changes[0], AccessChanged):
            return seq, events
        events.insert(0, event)
    return 0, events


def _copy_access_event(tenant: Tenant, event: Event) -> None:
    [change] = event.changes
    assert isinstance(change, AccessChanged)
    name, detail = (
        "" if text_index is None else event.texts[text_index].data for text_index in (change.name, change.detail)
    )
    caller = tenant.build_caller(event.actor.name, "admin")
    caller.commit(tenant_rules.record_access_change, change.id, change.action, change.changed_at, name, detail)
