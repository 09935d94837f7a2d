"""The command line of `cordon-gate`."""

import argparse
import asyncio
import os
import shutil
import sys

from cordon_client.adapter import create_gate
from cordon_client.client import AsyncCordon
from cordon_client.gate import DEFAULT_TIMEOUT_SECONDS
from cordon_client.mcp_proxy.proxy import Proxy

COMMAND_NOT_FOUND_STATUS = 127


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="cordon-gate",
        usage="%(prog)s [--timeout SECONDS] -- COMMAND [ARGUMENT ...]",
        description="Run a stdio MCP server, and gate its tool calls. Set CORDON_URL and CORDON_TOKEN.",
    )
    parser.add_argument(
        "--timeout",
        type=float,
        default=DEFAULT_TIMEOUT_SECONDS,
        metavar="SECONDS",
        help="how long a call waits for a person (default: %(default)s)",
    )
    parser.add_argument("command", nargs="+", metavar="COMMAND", help="the MCP server's command and its arguments")
    options = parser.parse_args()
    if not os.environ.get("CORDON_TOKEN", "").strip():
        parser.error("set CORDON_TOKEN to an agent's token")
    if not (executable := shutil.which(options.command[0])):
        parser.exit(COMMAND_NOT_FOUND_STATUS, f"cordon-gate: command not found: {options.command[0]}\n")
    try:
        cordon = AsyncCordon()
    except ValueError as error:
        parser.error(str(error))
    sys.exit(asyncio.run(run_proxy(cordon, [executable, *options.command[1:]], options.timeout)))


async def run_proxy(cordon: AsyncCordon, command: list[str], timeout: float) -> int:
    """Return the exit status of `command`: as in a shell, 128 plus the signal's number if a signal ended it."""
    async with cordon:
        server = await asyncio.create_subprocess_exec(
            *command,
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            env={name: value for name, value in os.environ.items() if name != "CORDON_TOKEN"},
            limit=sys.maxsize // 2,
        )
        status = await Proxy(create_gate(cordon, None, timeout), server).run()
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    main()
