"""Run the whole stack in the foreground."""

import errno
import ipaddress
import os
import signal
import socket
import time
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.core.management import BaseCommand, CommandError
from redis import RedisError

from cordonsite import environment
from cordonsite.supervisor import command_lines
from cordonsite.supervisor.base import convert_errors_to_command_errors, prepare_instance
from cordonsite.supervisor.engine import get_log_path, run_engine, try_lock
from cordonsite.supervisor.engine_monitor import EngineMonitor
from cordonsite.supervisor.process import SupervisedProcess, stop_processes
from exercises.options import add_story_options, parse_story_options
from memory.archive import log_shipping
from memory.assistant import llm
from memory.domain.errors import DomainError
from memory.services import health
lazy from exercises import demo

GRACEFUL_SHUTDOWN_SECONDS = 5
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Command(BaseCommand):
    help = "Run the database, the web server, a worker and its scheduler, until Ctrl-C."
    requires_system_checks = ("engine",)

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--host", default="127.0.0.1", help="0.0.0.0 lets colleagues connect.")
        parser.add_argument("--port", type=int, default=8000)
        parser.add_argument("--no-demo", action="store_true", help="Do not create the exercises.")
        add_story_options(parser)

    def handle(self, *, host: str, port: int, no_demo: bool, **options: Any) -> None:
        for signal_number in STOP_SIGNALS:
            signal.signal(signal_number, _raise_interrupt_once)
        with (
            suppress(KeyboardInterrupt),
            convert_errors_to_command_errors(),
            (settings.DATA_DIR / "up.lock").open("w") as lock,
        ):
            if not try_lock(lock):
                raise CommandError(f"Cordon is already running on {settings.DATA_DIR}, at {settings.PUBLIC_URL}.")
            _check_port(host, port)
            llm.validate_settings()
            exercise_options = parse_story_options(options)
            address = _publish_address(host, port)
            with (
                _start_held_children(host, port) as children,
                run_engine(allow_shared=False, print_progress=self._print) as engine,
            ):
                for message in prepare_instance():
                    self._print(message)
                if not (no_demo or health.get_disk_warning()):
                    demo.install_exercises(list(User.objects.filter(is_superuser=True)), exercise_options)
                self._serve(engine, children, host, port, address)

    def _serve(
        self, engine: SupervisedProcess | None, children: list[SupervisedProcess], host: str, port: int, address: str
    ) -> None:
        monitor = EngineMonitor(engine) if engine else None
        try:
            for child in children:
                child.release()
            while not _is_healthy(host, port):
                if not children[0].is_running:
                    raise CommandError("The web server did not start.")
                time.sleep(0.05)
            self._print(f"Cordon is running at {address}/ (Ctrl-C stops it; its data is in {settings.DATA_DIR})")
            while True:
                if monitor and (message := monitor.poll()):
                    self._print(message)
                for child in filter(None, [engine, *children]):
                    if message := child.restart_if_exited():
                        self._print(message)
                time.sleep(0.2)
        finally:
            stop_processes(*children)
            for caller in log_shipping.list_system_callers():
                try:
                    log_shipping.ship_log(caller)
                except (DomainError, OSError, RedisError) as error:
                    self._print(f"The log of {caller.tenant} may not all be in the archive yet. {error}")

    def _print(self, text: str) -> None:
        # stdout may be a file on a full disk.
        with suppress(OSError):
            self.stdout.write(text + "\n")
            self.stdout.flush()


@contextmanager
def _start_held_children(host: str, port: int) -> Iterator[list[SupervisedProcess]]:
    """Yield the web server, the worker and the scheduler. They import their code, and wait to be released."""
    children: list[SupervisedProcess] = []
    try:
        for name, command, log_path in (
            ("web server", command_lines.build_web_command(host, port, GRACEFUL_SHUTDOWN_SECONDS), None),
            ("worker", command_lines.build_worker_command(), get_log_path("worker")),
            ("scheduler", command_lines.build_beat_command(), get_log_path("scheduler")),
        ):
            children.append(SupervisedProcess(name, command_lines.add_preload(command), log_path, is_held=True))
        yield children
    finally:
        stop_processes(*children)


def _raise_interrupt_once(*_: object) -> None:
    # Ignore further signals, so that a second Ctrl-C cannot interrupt the shutdown.
    for signal_number in STOP_SIGNALS:
        signal.signal(signal_number, signal.SIG_IGN)
    raise KeyboardInterrupt


def _check_port(host: str, port: int) -> None:
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except (OSError, OverflowError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise CommandError(
                f"Port {port} is already in use. Choose another: {settings.PROGRAM_NAME} up --port {port + 1}"
            ) from None
        raise CommandError(f"Cannot listen on {host}, port {port}: {error}") from None


def _is_wildcard(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_unspecified
    return False


def _publish_address(host: str, port: int) -> str:
    """Return and save the public URL, and set the host names that child processes accept."""
    name = socket.gethostname() if _is_wildcard(host) else f"[{host}]" if ":" in host else host
    address = os.environ.get("CORDON_PUBLIC_URL", "").rstrip("/")
    if not address:
        address = f"http://{name}:{port}"
        if _is_wildcard(host):
            # Clients may use any host name or IP address. That is safe, because no link is built from the Host header.
            os.environ.setdefault("CORDON_ALLOWED_HOSTS", "*")
    environment.save_address(settings.DATA_DIR, address)
    return address


def _is_healthy(host: str, port: int) -> bool:
    local_host = ("::1" if ":" in host else "127.0.0.1") if _is_wildcard(host) else host
    with suppress(OSError), closing(HTTPConnection(local_host, port, timeout=2)) as connection:
        connection.request("GET", "/api/v1/alive")
        return connection.getresponse().status == 200
    return False
