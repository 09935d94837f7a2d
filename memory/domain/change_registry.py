"""The event format: one class for each kind of change, with its effect on the records.

Commit and replay share each change's `apply`, which makes no decisions. Tags and encoded field names are stored in
users' logs. Adding to them is safe. To alter one, increment FORMAT_VERSION and keep reading the old form.
"""

import pkgutil
from importlib import import_module

from memory import domain
from memory.domain.events import Change

FORMAT_VERSION = 1


def list_change_types() -> list[type[Change]]:
    """Return every change class, from each module of the domain whose name ends in `changes`."""
    for module in pkgutil.walk_packages(domain.__path__, f"{domain.__name__}."):
        if module.name.endswith("changes"):
            import_module(module.name)
    return Change.__subclasses__()
