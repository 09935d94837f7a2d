import os
from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError

from cordonsite.supervisor import command_lines
from cordonsite.supervisor.base import convert_errors_to_command_errors
from memory.assistant import llm

GRACEFUL_SHUTDOWN_SECONDS = 25


class Command(BaseCommand):
    help = "Become one process of a deployment that has outside databases. Run `prepare` first."
    requires_system_checks = ("engine",)

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("role", choices=["web", "worker", "beat"])
        parser.add_argument("--host", default="127.0.0.1")
        parser.add_argument("--port", type=int, default=8000)

    def handle(self, *, role: str, host: str, port: int, **options: Any) -> None:
        if settings.ENGINE_SOCKET:
            raise CommandError(f"This needs CORDON_FALKORDB_URL. `{settings.PROGRAM_NAME} up` runs everything itself.")
        with convert_errors_to_command_errors():
            llm.validate_settings()
        command = {
            "web": command_lines.build_web_command(host, port, GRACEFUL_SHUTDOWN_SECONDS),
            "worker": command_lines.build_worker_command(),
            "beat": command_lines.build_beat_command(),
        }[role]
        environment = command_lines.build_environment()
        os.chdir(settings.BASE_DIR)
        os.execve(command[0], command, environment)
