"""The tool that the tests gate. It logs each execution to a file, so that it can run in any process."""

import json
import os
from pathlib import Path


def refund(order_id: str, amount: int, express: bool = False) -> str:
    """Refund an order."""
    with Path(os.environ["REFUND_LOG"]).open("a") as log:
        log.write(json.dumps([order_id, amount]) + "\n")
    if order_id == "expired":
        raise RuntimeError("Card expired")
    return f"Refunded {amount}"


def list_refunds():
    path = Path(os.environ["REFUND_LOG"])
    return sorted(tuple(json.loads(line)) for line in path.read_text().splitlines()) if path.exists() else []
