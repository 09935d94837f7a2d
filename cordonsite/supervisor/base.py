"""Start-up steps and base classes shared by the management commands."""

from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from secrets import token_urlsafe
from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.core.cache import cache
from django.core.exceptions import ValidationError
from django.core.management import BaseCommand, CommandError, call_command
from django.db import OperationalError
from django.utils.crypto import salted_hmac
from filelock import FileLock
from redis.exceptions import NoPermissionError

from cordonsite.supervisor import copy_detection
from cordonsite.supervisor.engine import run_engine
from memory.accounts import signing_keys
from memory.accounts.models import Tenant
from memory.archive import log_shipping
from memory.archive.segment_store import StorageError
from memory.domain.errors import ConflictError, DomainError, InvalidInputError
from memory.locks import get_redis_client
from memory.services import graph_rebuild, health
from memory.storage.commit import create_missing_indexes
from memory.storage.engine import Graph
from memory.storage.shadow_graph import delete_abandoned_shadows
from memory.storage.stale_graphs import rename_stale_graph

FIRST_ADMIN_USERNAME = "admin"

_SERVER_SETTINGS_KEY = "server-settings"
_SETTINGS_WARNING = (
    "The running server has another {name}, so links and checks from this command may be wrong. "
    "Give it the server's CORDON_ variables."
)


@contextmanager
def convert_errors_to_command_errors() -> Iterator[None]:
    try:
        yield
    except DomainError as domain_error:
        raise CommandError(domain_error.detail) from None
    except StorageError as error:
        raise CommandError(str(error)) from None
    except ValidationError as error:
        raise CommandError(" ".join(error.messages)) from None
    except OperationalError as error:
        cause = health.describe_disk_shortage() or error
        raise CommandError(f"The accounts database cannot be used: {cause}") from None


def run_migrations() -> None:
    with FileLock(settings.DATA_DIR / "migrate.lock"):
        call_command("migrate", verbosity=0, skip_checks=True)


def prepare_instance() -> Iterator[str]:
    """Run the steps that must precede serving, and yield messages for the operator."""
    run_migrations()
    signing_keys.register_local_keys()
    yield from recover_graphs()
    _delete_legacy_queue()
    for graph in log_shipping.list_unowned_archives():
        yield f"The archive holds {graph}, which is no tenant's. To keep it, join its files and `restore` them."
    cache.set(_SERVER_SETTINGS_KEY, _hash_settings(), timeout=None)
    for key_id in signing_keys.activate_current_key():
        yield f"The secret key has changed. The key {key_id} stays published until its grants have expired."
    if not User.objects.filter(is_superuser=True).exists():
        # `create_operator` may already have given this name to an ordinary user, who must not become a superuser.
        name = next(
            n for n in (FIRST_ADMIN_USERNAME, f"admin-{token_urlsafe(3)}") if not User.objects.filter(username=n)
        )
        User.objects.create_superuser(name, password=(password := token_urlsafe(15)))
        yield "\nSign in with this account. Its password is shown only now."
        yield f"  Username: {name}\n  Password: {password}\n"


def _delete_legacy_queue() -> None:
    """Delete the tasks that version 0.1.0 left in Celery's default queue, unless the queue is another application's."""
    client = get_redis_client()
    if any(b'"task": "memory.tasks.' in message for message in client.lrange("celery", 0, 20)):
        # On a full disk, the embedded server denies writes.
        with suppress(NoPermissionError):
            client.unlink("celery")


def _hash_settings() -> dict[str, str]:
    values = {"secret key": settings.SECRET_KEY, "archive": str(settings.STORAGES["archive"])}
    return {
        name: salted_hmac("settings", value, "cordon", algorithm="sha256").hexdigest() for name, value in values.items()
    }


def list_differing_settings() -> list[str]:
    """Compare this process's settings with those that `up` was started with."""
    server_digests = cache.get(_SERVER_SETTINGS_KEY, {}) if settings.ENGINE_SOCKET else {}
    return [name for name, digest in _hash_settings().items() if server_digests.get(name, digest) != digest]


def recover_graphs() -> Iterator[str]:
    """Restore graphs that are behind their archive, before any write. One failure does not block other tenants."""
    is_embedded = settings.ENGINE_SOCKET is not None
    if warning := health.get_disk_warning():
        # A graph that is behind rejects writes until it is restored. A copied graph would accept them, so refuse to
        # start.
        if copy_detection.is_copy():
            raise CommandError(warning)
        yield warning
        return
    is_copy = is_embedded and copy_detection.is_copy()
    delete_abandoned_shadows()
    for caller in log_shipping.list_system_callers():
        try:
            restored = log_shipping.recover_graph(caller)
            if (graph := Graph(caller.graph)).exists():
                create_missing_indexes(graph)
                log_shipping.request_listing(caller.graph)
            if restored:
                yield f"The graph of {caller.tenant} was missing or behind, and is restored to event {restored.seq:,}."
            elif is_copy and graph.exists():
                graph_rebuild.record_restore(caller)
                yield f"The graph of {caller.tenant} is a copy: open actions are void, and new epochs start higher."
        except (InvalidInputError, ConflictError) as error:
            rename_stale_graph(caller.graph)
            yield f"The graph of {caller.tenant} is behind, and cannot be restored. {error.detail}"
    if is_embedded:
        copy_detection.mark_as_original()


def require_tenant(slug: str) -> Tenant:
    if tenant := Tenant.objects.filter(slug=slug).first():
        return tenant
    known_slugs = ", ".join(Tenant.objects.values_list("slug", flat=True)) or "none yet"
    raise CommandError(f"There is no tenant {slug!r} in {settings.DATA_DIR}. Its tenants: {known_slugs}.")


class InstanceCommand(BaseCommand):
    """A command that uses the running instance's database, or starts the database for its own duration."""

    requires_system_checks = ()

    def execute(self, *args: Any, **options: Any) -> Any:
        with convert_errors_to_command_errors(), run_engine(allow_shared=True) as started:
            run_migrations()
            if started:
                for message in recover_graphs():
                    self.stderr.write(message)
            else:
                for name in list_differing_settings():
                    self.stderr.write(_SETTINGS_WARNING.format(name=name))
            return super().execute(*args, **options)


class TenantCommand(InstanceCommand):
    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--tenant", required=True)

    def handle(self, *, tenant: str, **options: Any) -> None:
        self.handle_tenant(require_tenant(tenant), **options)

    def handle_tenant(self, tenant: Tenant, **options: Any) -> None:
        raise NotImplementedError
