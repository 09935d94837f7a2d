from typing import Any

from django.core.management import BaseCommand

from cordonsite.supervisor.base import convert_errors_to_command_errors, prepare_instance
from cordonsite.supervisor.engine import run_engine


class Command(BaseCommand):
    help = "Before `serve`: migrate, restore any graph that is behind its archive, and make the first administrator."
    requires_system_checks = ("engine",)

    def handle(self, **options: Any) -> None:
        with convert_errors_to_command_errors(), run_engine(allow_shared=False):
            for message in prepare_instance():
                self.stdout.write(message)
