"""The record of merged subjects."""

from msgspec import field

from memory.domain.records import FrozenStruct, SingletonRecord


class Merge(FrozenStruct, frozen=True):
    """A merge of `alias` into `into`, in effect from the seq `since` to `until` (exclusive)."""

    alias: str
    into: str
    since: int
    until: int | None = None


class Aliases(SingletonRecord, frozen=True):
    """All merges of a tenant. `targets` maps each currently merged alias to its target.

    A person approves each merge, so there are few enough for one record.
    """

    targets: dict[str, str] = field(name="into", default={})
    history: tuple[Merge, ...] = ()

    @classmethod
    def from_history(cls, history: tuple[Merge, ...]) -> Aliases:
        return cls({merge.alias: merge.into for merge in history if merge.until is None}, history)

    def as_of(self, seq: int) -> Aliases:
        active_merges = (
            merge for merge in self.history if merge.since <= seq and (merge.until is None or merge.until > seq)
        )
        return Aliases({merge.alias: merge.into for merge in active_merges}, self.history)

    def resolve_name(self, name: str) -> str:
        """Follow merges from `name`, and return the canonical subject name."""
        while name in self.targets:
            name = self.targets[name]
        return name

    def list_merged_names(self, name: str) -> list[str]:
        """Return `name` and every name merged into it, directly or transitively."""
        names = [name]
        for target in names:
            names += (alias for alias, alias_target in self.targets.items() if alias_target == target)
        return names

    def list_equivalent_names(self, name: str) -> list[str]:
        """Return every name with the same canonical subject as `name`, the canonical one first."""
        return self.list_merged_names(self.resolve_name(name))
