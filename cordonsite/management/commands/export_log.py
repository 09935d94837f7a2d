from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management import CommandError

from cordonsite.supervisor.base import TenantCommand
from memory.accounts.models import Tenant
from memory.archive import disk, log_transfer


class Command(TenantCommand):
    help = "Write a tenant's whole log to a file, from which restore makes the tenant again."

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("file", type=Path)

    def handle_tenant(self, tenant: Tenant, **options: Any) -> None:
        file: Path = options["file"]
        try:
            disk.write_atomically(file, log_transfer.export_log(tenant))
        except OSError as error:
            raise CommandError(f"{file}: {error.strerror}.") from None
        self.stdout.write(f"Wrote the log of {tenant.slug} to {file}.")
