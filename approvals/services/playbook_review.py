"""What a person reads to review a playbook: a draft's difference from the approved version, and changed citations."""

import json
from dataclasses import dataclass

from approvals.services.action_fields import FieldDiff, compare_lines
from approvals.services.basis_changes import BasisChange, describe_basis_changes
from approvals.services.item_data import ItemData
from memory.domain.alerts.records import Alert
from memory.domain.facts.records import Belief, Fact
from memory.domain.playbooks.alerts import list_premises
from memory.domain.playbooks.content import build_playbook_slot, get_playbook_name
from memory.domain.reserved_names import PLAYBOOK_PREDICATE
from memory.services.facts import FactView, build_fact_views
from memory.services.formatting import format_slot, format_value
from memory.services.inbox_entries import InboxItem
from memory.services.playbooks import PlaybookView, build_playbook_views
from memory.storage.reader import Reader

MAX_TITLE_VALUE_LENGTH = 60


@dataclass(frozen=True)
class VersionComparison:
    """A `version` against the `approved` one. `dropped_facts` are those that only the approved one cites."""

    version: PlaybookView
    fact: FactView
    approved: PlaybookView | None
    fields: list[FieldDiff]
    cited_facts: list[FactView]
    dropped_facts: list[FactView]

    @property
    def has_same_content(self) -> bool:
        return not any(field.is_changed for field in self.fields)


@dataclass(frozen=True)
class PlaybookState:
    """The approved `version` or, if there is none, the one that was withdrawn or retired last.

    `changes` explain why that version is stale or revoked.
    """

    name: str
    version: PlaybookView | None
    fact: FactView | None
    changes: list[BasisChange]

    @property
    def is_approved(self) -> bool:
        return self.fact is not None and self.fact.status == "active"

    @property
    def is_stale(self) -> bool:
        return self.is_approved and self.version is not None and self.version.stale


def load_playbook_state(reader: Reader, name: str) -> PlaybookState:
    fact = _find_last_approved_version(reader, name)
    if fact is None:
        return PlaybookState(name, None, None, [])
    premises = list_premises(reader, fact)
    if fact.eligibility != "eligible":
        premises = [premise for premise in premises if premise.is_revoked and fact.is_revoked] or [fact]
    [version], [fact_view] = build_playbook_views(reader, [fact]), build_fact_views(reader, [fact])
    return PlaybookState(name, version, fact_view, describe_basis_changes(reader, premises))


def _find_last_approved_version(reader: Reader, name: str) -> Fact | None:
    belief = reader.get_record(Belief, build_playbook_slot(name))
    if belief is None:
        return None
    if belief.fact:
        return reader.require_record(Fact, belief.fact)
    approved_facts = (fact for fact in reader.list_facts_by_slot([belief.key]) if fact.promotion)
    return max(approved_facts, key=lambda fact: fact.rank, default=None)


def compare_draft(reader: Reader, fact_ids: list[str]) -> VersionComparison | None:
    """Compare the one of `fact_ids` that an approval would make the leader. They differ at most in their citations."""
    drafts = reader.get_records(Fact, fact_ids)
    if not drafts:
        return None
    belief = reader.require_record(Belief, drafts[0].slot)
    leader = reader.require_record(Fact, belief.fact) if belief.fact else None
    draft = max(
        [fact for fact in drafts if fact.eligibility == "quarantined"] or drafts,
        key=lambda fact: (max(fact.effective_at, leader.rank[0]) if leader else fact.effective_at, fact.n),
    )
    return compare_versions(reader, draft, leader)


def compare_versions(reader: Reader, fact: Fact, approved_fact: Fact | None) -> VersionComparison:
    version, *approved_versions = build_playbook_views(reader, [fact, *filter(None, [approved_fact])])
    approved = approved_versions[0] if approved_versions else None
    old_version = approved or version
    fields = [
        FieldDiff(label, compare_lines(list_visible_lines(old_text), list_visible_lines(new_text)))
        for label, old_text, new_text in (
            ("Description", old_version.description, version.description),
            ("Text", old_version.text, version.text),
        )
        if old_text or new_text
    ]
    dropped_ids = [fact_id for fact_id in old_version.derived_from if fact_id not in fact.cites]
    fact_view, *cited_facts = build_fact_views(reader, [fact, *reader.get_records(Fact, fact.cites)])
    dropped_facts = build_fact_views(reader, reader.get_records(Fact, dropped_ids))
    return VersionComparison(version, fact_view, approved, fields, cited_facts, dropped_facts)


def format_playbook_title(data: ItemData, item: InboxItem) -> str:
    label = f"playbook “{get_playbook_name(item.subject)}”"
    if not isinstance(item, Alert):
        facts = data.list_facts(data.approvals[item.id])
        return f"{facts[-1].writer} drafted {label}" if facts else f"A draft of {label}"
    label, facts = "P" + label[1:], data.list_facts(data.alerts[item.id])
    if item.kind == "playbook_withdrawn":
        is_own_source = not facts or facts[-1].subject == item.subject
        return f"{label} was withdrawn: {'its source' if is_own_source else 'a fact that it cites'} was revoked"
    if not facts:
        return f"{label} turned stale"
    fact = next((fact for fact in reversed(facts) if not fact.is_valid_basis), facts[-1])
    belief, policy = data.beliefs.get(fact.id), data.reader.policy
    if fact.status == "active" or fact.predicate == PLAYBOOK_PREDICATE:
        state = "is stale" if fact.stale and fact.status == "active" else "changed"
    else:
        state = f"is now {format_value(belief.value, MAX_TITLE_VALUE_LENGTH)}" if belief else "is no longer believed"
    return f"{label} turned stale: {format_slot(policy, fact.predicate, fact.subject)} {state}"


def list_visible_lines(text: str | None) -> list[str]:
    """Split `text` into lines, with non-printable characters escaped so that none can hide or reorder a change."""
    return [
        "".join(char if char.isprintable() or char == "\t" else json.dumps(char)[1:-1] for char in line)
        for line in (text.split("\n") if text else ())
    ]
