"""Breadth-first traversal of believed links."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from unicodedata import normalize

from pydantic import Field

from memory.domain.facts.records import Fact
from memory.domain.names import Name
from memory.services.believed_values import BelievedValues, QueryTooBroadError
from memory.services.schemas import InputSchema
from memory.storage.queries.values import ValueLookup

MAX_HOPS = 1000
MAX_LINKS = 100_000


class FollowStep(InputSchema):
    predicate: Name
    reverse: bool = Field(default=False, description="From value to subject.")
    repeat: bool = Field(default=False, description="One hop or more.")


@dataclass(frozen=True, slots=True, eq=False)
class Path:
    """A linked list of the facts that lead to `name`. `link` has the last of them, and the path before it."""

    name: str
    length: int = 0
    link: tuple[Fact, Path] | None = None

    def unwind(self) -> tuple[str, list[Fact]]:
        """Return the name at which the path starts, and its facts in order."""
        path, facts = self, []
        while path.link:
            fact, path = path.link
            facts.append(fact)
        return path.name, facts[::-1]


def follow_steps(values: BelievedValues, start_names: Collection[str], steps: Sequence[FollowStep]) -> list[Path]:
    """Return one path to each name that `steps` reach from the canonical `start_names`, ordered by length and name."""
    paths, hop_count, link_count = {name: Path(name) for name in start_names}, 0, 0
    for step in steps:
        frontier, expanded_names, paths = paths, set[str](), {}
        while frontier:
            hop_count += 1
            expanded_names.update(frontier)
            next_paths: dict[str, Path] = {}
            for source, fact, target in (_iterate_incoming if step.reverse else _iterate_outgoing)(
                values, frontier, step.predicate
            ):
                link_count += 1
                if hop_count > MAX_HOPS or link_count > MAX_LINKS:
                    raise QueryTooBroadError(f"would take more than {MAX_HOPS:,} hops or follow {MAX_LINKS:,} links")
                previous, best = frontier[source], next_paths.get(target)
                if target not in paths and (best is None or previous.length + 1 < best.length):
                    next_paths[target] = Path(target, previous.length + 1, (fact, previous))
            paths |= next_paths
            frontier = {name: path for name, path in next_paths.items() if step.repeat and name not in expanded_names}
    return sorted(paths.values(), key=lambda path: (path.length, path.name))


def _iterate_outgoing(
    values: BelievedValues, names: Collection[str], predicate: str
) -> Iterator[tuple[str, Fact, str]]:
    """Yield (one of `names`, its fact, a string in that fact's value)."""
    resolve_name = values.reader.aliases.resolve_name
    for subject, fact, elements in values.list_by_subject(names, predicate):
        for element in elements:
            if isinstance(element.data, str) and element.data:
                yield subject, fact, resolve_name(normalize("NFC", element.data))


def _iterate_incoming(
    values: BelievedValues, names: Collection[str], predicate: str
) -> Iterator[tuple[str, Fact, str]]:
    """Yield (one of `names`, a fact whose value has it, that fact's subject)."""
    names_by_key, expected_values = defaultdict(list), {}
    for name in sorted(names):
        for value in values.build_lookup(predicate, name).values:
            names_by_key[value.key].append(name)
            expected_values[value.key] = value
    for subject, fact, elements in values.list_by_value(ValueLookup(predicate, list(expected_values.values()))):
        for element in elements:
            for name in names_by_key.get(element.key, ()):
                yield name, fact, subject
