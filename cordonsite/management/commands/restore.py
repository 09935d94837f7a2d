from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management import CommandError

from cordonsite.supervisor.base import InstanceCommand
from memory.archive import log_format, log_transfer


class Command(InstanceCommand):
    help = "Make a tenant from an exported log."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path)
        parser.add_argument("--tenant", required=True, help="A new one, or one that holds nothing that the file lacks.")
        parser.add_argument("--complete", action="store_true", help="Nothing was written after the export.")

    def handle(self, *, file: Path, tenant: str, complete: bool, **options: Any) -> None:
        try:
            with file.open("rb") as content:
                log = log_format.LogFile(file.name, content)
                restored = log_transfer.restore_tenant(tenant, log, complete=complete)
        except OSError as error:
            raise CommandError(f"{file}: {error.strerror}.") from None
        self.stdout.write(f"Restored {restored.seq:,} events to {tenant}. Digest: {restored.digest}")
        self.stdout.write(f"The file is signed by the key {', '.join(sorted(log.signers))}.")
        if not complete:
            self.stdout.write("Later events may have been lost, so open actions are void and new epochs start higher.")
