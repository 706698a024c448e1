"""An MCP server with no SDK, whose tools misbehave in each way. Effects are lines in argv[1]."""

import json
import os
import sys
import threading
from pathlib import Path

effects = Path(sys.argv[1])
effects.touch()
stop = threading.Event()
TOOLS = ["stops", "goes_on", "dies", "quick", "idle", "fails", "hangs"]


def send(**message):
    os.write(1, json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\r\n")


def call(request, tool):
    if tool == "fails":
        return send(id=request, result={"isError": True, "content": [{"text": "no such order"}]})
    send(id="from-server", method="roots/list")
    signal = stop if tool in ("stops", "dies") else threading.Event()
    if signal.wait({"quick": 0, "idle": 0, "hangs": 60}.get(tool, 0.4)):
        return os._exit(1) if tool == "dies" else None
    if tool != "idle":
        with effects.open("a") as file:
            print("refund", file=file)
    return send(id=request, result={"content": []})


print("a banner, which is not JSON", flush=True)
for line in sys.stdin:
    match json.loads(line):
        case {"method": "tools/call", "id": request, "params": {"name": tool}}:
            threading.Thread(target=call, args=(request, tool)).start()
        case {"method": "notifications/cancelled", "params": {"requestId": cancelled}}:
            if cancelled == request:
                stop.set()
        case {"method": "tools/list", "id": listing, "params": params}:
            page = {"tools": [{"name": name} for name in (TOOLS[1:] if params else TOOLS[:1])]}
            send(id=listing, result=page if params else page | {"nextCursor": "2"})
        case {"method": _, "id": other}:
            send(id=other, result={})
stop.set()
