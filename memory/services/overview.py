"""Summarise a tenant's state."""

from dataclasses import dataclass

from memory.domain.policy import Policy
from memory.services.caller import Caller
from memory.services.inbox_entries import load_open_items


@dataclass(frozen=True)
class TenantState:
    seq: int
    version: int
    now: int
    policy: Policy


@dataclass(frozen=True)
class Overview(TenantState):
    waiting_count: int
    urgent_count: int


def get_tenant_state(caller: Caller) -> TenantState:
    reader = caller.create_reader()
    return TenantState(reader.seq, reader.version, reader.now, reader.policy)


def get_overview(caller: Caller) -> Overview:
    reader = caller.create_reader()
    entries = load_open_items(reader).entries
    urgent_count = sum(entry.is_urgent for entry in entries)
    return Overview(reader.seq, reader.version, reader.now, reader.policy, len(entries), urgent_count)
