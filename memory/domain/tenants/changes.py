"""Changes to a tenant's policy, sources and access."""

from typing import Literal

from msgspec.structs import replace

from memory.domain.events import Change, Event, TextIndex, get_or_create_record
from memory.domain.merges.records import Aliases
from memory.domain.records import PolicyRecord
from memory.domain.snapshot import Snapshot
from memory.domain.sources.records import Source
from memory.domain.tenants.records import AccessEntry


class TenantOpened(Change, frozen=True, tag="tenant.opened"):
    clock: int | None = None

    def apply(self, snapshot: Snapshot, event: Event) -> None:
        snapshot.update_record(replace(snapshot.head, exercise_clock=self.clock))
        snapshot.create_record(Aliases())


class PolicySet(Change, frozen=True, tag="policy.set"):
    toml: str

    def apply(self, snapshot: Snapshot, event: Event) -> None:
        policy_record = snapshot.get_record(PolicyRecord) or PolicyRecord()
        snapshot.upsert_record(replace(policy_record, toml=self.toml, seqs=(*policy_record.seqs, event.seq)))


class AgentRegistered(Change, frozen=True, tag="agent.registered"):
    name: str
    role: str
    trust: float

    def apply(self, snapshot: Snapshot, event: Event) -> None:
        source = get_or_create_record(snapshot, Source, self.name)
        snapshot.update_record(replace(source, kind="agent", role=self.role, trust=self.trust))


class ImportStarted(Change, frozen=True, tag="source.import_begun"):
    source: str
    file: TextIndex

    def apply(self, snapshot: Snapshot, event: Event) -> None:
        snapshot.update_record(replace(get_or_create_record(snapshot, Source, self.source), kind="import"))


class TrustSet(Change, frozen=True, tag="source.trust_set"):
    source: str
    trust: float

    def apply(self, snapshot: Snapshot, event: Event) -> None:
        source = get_or_create_record(snapshot, Source, self.source)
        snapshot.update_record(replace(source, trust=self.trust))


type AccessAction = Literal[
    "invited",
    "invitation_withdrawn",
    "joined",
    "member_added",
    "role_changed",
    "member_removed",
    "account_renamed",
    "account_disabled",
    "account_enabled",
    "privileges_changed",
    "password_set",
    "password_link_issued",
    "authenticator_removed",
    "token_issued",
    "token_disabled",
    "token_enabled",
    "token_deleted",
    "target_added",
    "target_removed",
    "slack_connected",
    "slack_disconnected",
    "slack_linked",
    "slack_unlinked",
    "archived",
    "unarchived",
    "organisation_changed",
]


class AccessChanged(Change, frozen=True, tag="access.changed"):
    """A change of access for the person, agent or target `name`.

    `changed_at` precedes the event's time if the graph was unavailable.
    """

    id: str
    action: AccessAction
    changed_at: int
    name: TextIndex | None = None
    detail: TextIndex | None = None

    def apply(self, snapshot: Snapshot, event: Event) -> None:
        snapshot.create_record(AccessEntry(self.id))
