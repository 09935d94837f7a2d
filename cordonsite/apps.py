# Django inspects every member of this module before the models are loaded, which would resolve a lazy import.
from django.apps import AppConfig
from django.core import checks

from cordonsite import hooks
from memory.storage import continuity


class SiteConfig(AppConfig):
    name = "cordonsite"

    def ready(self) -> None:
        checks.register(hooks.check_engine, "engine")
        continuity.register_archive_lookup(hooks.get_archived_seq)
