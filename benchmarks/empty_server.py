"""An MCP server that answers each call at once, with nothing: the least that a hook can cost."""

import json
import sys

for line in sys.stdin:
    asked = json.loads(line)
    if "id" not in asked:
        continue
    reply = {"error": {"code": -32601, "message": "No such method."}}
    if asked["method"] == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "empty", "version": "1"}}
        reply = {"result": {"protocolVersion": asked["params"]["protocolVersion"], **about}}
    elif asked["method"] == "tools/list":
        reply = {"result": {"tools": []}}
    elif asked["method"] == "tools/call":
        reply = {"result": {"content": [{"type": "text", "text": ""}]}}
    print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], **reply}), flush=True)
