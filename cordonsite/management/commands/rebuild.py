from argparse import ArgumentParser
from typing import Any

from cordonsite.supervisor.base import TenantCommand
from memory.accounts.models import Tenant
from memory.archive import log_shipping
from memory.services import graph_rebuild


class Command(TenantCommand):
    help = "Replay a tenant's log into a fresh graph, and swap that in. Writes wait only for the swap."

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--from-archive", action="store_true", help="For a graph whose own events are damaged.")

    def handle_tenant(self, tenant: Tenant, **options: Any) -> None:
        comparison = (log_shipping.rebuild_from_archive if options["from_archive"] else graph_rebuild.rebuild_graph)(
            tenant.build_caller()
        )
        verdict = f"{comparison.difference} That is mended." if comparison.difference else "The old graph was the same."
        self.stdout.write(f"Rebuilt from {comparison.seq:,} events. {verdict} Digest: {comparison.digest}")
