from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import CommandError

from cordonsite.supervisor.base import InstanceCommand
from memory.accounts import accounts, organisations
from memory.accounts.audit_outbox import COMMAND_LINE_ACTOR
from memory.accounts.models import Tenant
from memory.services.tenants import BUILT_IN_POLICIES, read_built_in_policy


class Command(InstanceCommand):
    help = "Create a tenant, with an empty memory."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("slug")
        parser.add_argument("--policy", required=True, help=f"A TOML file, or one of: {', '.join(BUILT_IN_POLICIES)}.")
        parser.add_argument("--name", default="", help="What people see, if not the slug.")
        parser.add_argument("--organisation", help="The tenants of one share their lessons. By default, its own.")

    def handle(self, *, slug: str, policy: str, name: str, organisation: str | None, **options: Any) -> None:
        tenant = Tenant(slug=slug, name=name)
        if organisation:
            tenant.organisation = organisations.get_or_create_organisation(organisation)
        accounts.create_tenant(tenant, _read_policy(policy), actor=COMMAND_LINE_ACTOR)
        self.stdout.write(
            f"Created {slug}. Now add people: {settings.PROGRAM_NAME} create_operator NAME --tenant {slug} --role admin"
        )


def _read_policy(name: str) -> str:
    if name in BUILT_IN_POLICIES:
        return read_built_in_policy(name)
    try:
        return Path(name).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise CommandError(f"{name}: {error.strerror}. Built-in policies: {', '.join(BUILT_IN_POLICIES)}.") from None
    except UnicodeDecodeError:
        raise CommandError(f"{name} is not UTF-8, as TOML must be. Save it as UTF-8.") from None
