from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from django.core.management import CommandError

from cordonsite.supervisor.base import InstanceCommand
from memory.archive import backup, disk


class Command(InstanceCommand):
    help = "Copy the accounts, every log and the generated secret key into a new directory. Writes go on meanwhile."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("directory", type=Path, help="It must not exist yet, or be empty.")

    def handle(self, *, directory: Path, **options: Any) -> None:
        directory = directory.resolve()
        try:
            if directory.exists() and any(directory.iterdir()):
                raise CommandError(f"{directory} is not empty. Name a new directory: no backup is ever overwritten.")
            disk.create_directory(directory.parent)
            # Rename into place only when complete, so that `directory` never holds a partial backup.
            with TemporaryDirectory(prefix=f"{directory.name}.partial-", dir=directory.parent) as partial:
                seqs = backup.write_backup(Path(partial))
                Path(partial).replace(directory)
            disk.sync_path(directory.parent)
        except OSError as error:
            raise CommandError(f"{directory}: {error.strerror or error}.") from None
        for tenant, seq in seqs.items():
            self.stdout.write(f"{tenant}: {seq:,} events")
        self.stdout.write(f"Backed up to {directory}. It holds secrets, so keep it private.")
