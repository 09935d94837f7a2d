from typing import Any

from django.core.management import CommandError

from cordonsite.supervisor.base import TenantCommand
from memory.accounts.models import Tenant
from memory.archive import log_shipping


class Command(TenantCommand):
    help = (
        "Check a tenant's hash chain, its graph against a replay of the log, and its archive. Writes go on meanwhile."
    )

    def handle_tenant(self, tenant: Tenant, **options: Any) -> None:
        comparison = log_shipping.verify_graph_and_archive(tenant.build_caller())
        if comparison.difference:
            raise CommandError(f"{comparison.difference} The log itself is whole, so rebuild will mend it.")
        self.stdout.write(
            f"{comparison.seq:,} events verify, and replay to the same graph. Digest: {comparison.digest}"
        )
