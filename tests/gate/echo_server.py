"""A JSON-RPC server that answers each line with that line and its environment. It exits with status 3."""

import json
import os
import sys

for line in sys.stdin:
    message = json.loads(line)
    if message.get("method") == "exit":
        break
    if token := message.get("params", {}).get("_meta", {}).get("progressToken"):
        params = {"progressToken": token, "progress": 0, "total": 1}
        print(json.dumps({"jsonrpc": "2.0", "method": "notifications/progress", "params": params}))
    result = {"line": line, "variables": list(os.environ)}
    print(json.dumps({"jsonrpc": "2.0", "id": message.get("id"), "result": result}), flush=True)
sys.exit(3)
