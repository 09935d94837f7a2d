"""A worker process that logs each task that it performs. With an argument N, it hangs after claiming its Nth task."""

import os
import sys
import time
from itertools import count

from cordon_client import Cordon
from tests.gate.refund_tool import refund

with Cordon() as cordon:
    for claim_count in count(1):
        with cordon.claim_task(wait=float("inf")) as task:
            if sys.argv[1:] == [str(claim_count)]:
                print(task.subject, flush=True)
                time.sleep(600)
            refund(task.subject, os.getpid())
            task.report({"worker": os.getpid()})
