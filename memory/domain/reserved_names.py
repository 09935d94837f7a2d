"""The predicates and subjects that every tenant has, whatever its policy."""

from collections.abc import Collection

MEMORY_PREDICATE = "cordon:memory"
KEYED_MEMORY_PREFIX = f"{MEMORY_PREDICATE}:"
PLAYBOOK_PREDICATE = "cordon:playbook"

DEFAULT_MEMORY_SUBJECT = "cordon:memories"
PLAYBOOK_SUBJECT_PREFIX = f"{PLAYBOOK_PREDICATE}/"


def build_memory_predicate(key: str | None) -> str:
    return MEMORY_PREDICATE if key is None else KEYED_MEMORY_PREFIX + key


def is_memory_predicate(predicate: str) -> bool:
    return predicate == MEMORY_PREDICATE or predicate.startswith(KEYED_MEMORY_PREFIX)


def has_only_memories(predicates: Collection[str]) -> bool:
    return bool(predicates) and all(map(is_memory_predicate, predicates))


def get_memory_key(predicate: str) -> str | None:
    return predicate.removeprefix(KEYED_MEMORY_PREFIX) if predicate.startswith(KEYED_MEMORY_PREFIX) else None


def is_reserved_subject(name: str) -> bool:
    """Return whether `name` only holds memories or a playbook. Such a subject is never on the board or a task."""
    return name == DEFAULT_MEMORY_SUBJECT or name.startswith(PLAYBOOK_SUBJECT_PREFIX)
