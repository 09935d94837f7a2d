"""The baseline, which is the obvious design: one Cypher statement checks, stores and logs each report.

It does much less than Cordon: no tokens, policy, provenance, history, approvals or hash chain.

    python bench/peers/one_statement.py PORT
"""

import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import django
import uvicorn
from falkordb import FalkorDB
from falkordb.asyncio import FalkorDB as AsyncFalkorDB

STORE_REPORT = """
MATCH (log:Log), (work:Work {key: $subject})
OPTIONAL MATCH (earlier:Report {key: $id})
WITH log, work, work.epoch = $epoch AS owner, count(earlier) AS repeats WHERE repeats = 0
SET log.seq = log.seq + 1, work.value = CASE WHEN owner THEN $value ELSE work.value END
CREATE (:Entry {key: log.seq, sent: $sent}), (:Report {key: $id, value: $value, fenced: NOT owner})-[:ON]->(work)
RETURN owner
"""


def run_server(socket: str, port: int) -> None:
    graph = FalkorDB(unix_socket_path=socket).select_graph("peer")
    for label in ("Work", "Report", "Entry"):
        graph.query(f"CREATE INDEX FOR (n:{label}) ON (n.key)")
    graph.query("CREATE (:Log {seq: 0}) FOREACH (n IN range(0, 199) | CREATE (:Work {key: 's' + n, epoch: 1}))")
    async_graph = AsyncFalkorDB(unix_socket_path=socket).select_graph("peer")

    async def application(scope: Any, receive: Any, send: Any) -> None:
        payload = (await receive())["body"].decode()
        report = json.loads(payload)
        value = report.pop("claims")[0]["value"]
        body = json.dumps(
            (await async_graph.query(STORE_REPORT, {**report, "value": value, "sent": payload})).result_set
        )
        await send({"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"%d" % len(body))]})
        await send({"type": "http.response.body", "body": body.encode()})

    uvicorn.run(application, port=port, lifespan="off", log_level="error")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        sys.path.insert(0, str(Path(__file__).parents[2]))
        os.environ |= {"CORDON_DATA_DIR": directory, "DJANGO_SETTINGS_MODULE": "cordonsite.settings"}
        django.setup()
        from django.conf import settings

        from cordonsite.supervisor.engine import run_engine

        with run_engine(allow_shared=False):
            run_server(str(settings.ENGINE_SOCKET), int(sys.argv[1]))
