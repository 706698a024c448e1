"""An MCP server with no SDK. A tool's name says what it does. Each effect is a line in a file.

The arguments are that file, and then any of the words below. With `http` it prints its port.
"""

import base64
import json
import os
import queue
import random
import socket
import sys
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

effects, words = Path(sys.argv[1]), sys.argv[2:]
HTTP, MODERN, TASK, ASKS = (word in words for word in ("http", "modern", "task", "asks"))
TOOLS = ["stops", "goes_on", "dies", "quick", "idle", "fails", "hangs", "once", "mails", "window"]
TOOLS += ["undoes", "replies", "queues", "checks_early", "stops_then_mails"]
TOOLS += ["retries_late", "one_at_a_time", "buffers", "unbuffers", "warms_up", "buffers_late"]
TOOLS += ["pools", "rolls_back", "deaf_in_queue", "deaf_at_lock", "stops_at_lock"]
TOOLS += ["retries_deaf", "retries_and_stops", "varies_deaf", "varies_and_mails"]
TOOLS += ["submits", "leases", "sometimes_deaf", "reconnects", "spools"]
WORK = 0.3
TOKEN = "Bearer open-sesame"
SCHEMA = {"properties": {"order": {"type": "string", "x-mcp-header": "Order"}}}
FIELDS = {"sure": {"type": "boolean"}, "pick": {"enum": ["no", "yes"]}, "pin": {"type": "string"}}
FORM = {"requestedSchema": {"properties": FIELDS, "required": ["sure", "pick"]}}
QUESTION = {"method": "elicitation/create", "params": FORM}
YES = {"action": "accept", "content": {"sure": True, "pick": "yes"}}
if "pin" in words:
    YES["content"]["pin"] = "1234"
stops, questions, tasks, turn = {}, {}, {}, threading.Lock()
buffer, spool, served, pool = [], [], [], queue.Queue()
for _ in range(5):
    pool.put([])
effects.touch()


def pay(order):
    with effects.open("a") as file:
        print(order, file=file)


def work(tool, order, stop):
    """The call's result, or None if it gives none."""
    if tool == "fails":
        return {"isError": True, "content": [{"text": f"no such order for {order}"}]}
    if tool in ("mails", "queues", "replies"):
        threading.Timer(1.5 if tool == "mails" else WORK, pay, ["e-mail"]).start()
    if tool in ("queues", "replies"):
        stop.wait(0 if tool == "queues" else WORK)
        return {"content": []}
    if tool == "window":  # A cancellation is lost in the middle, and honoured on both sides of it.
        if stop.wait(0.6 * WORK):
            return None
        time.sleep(0.04)
        stop.clear()
    if tool in ("retries_late", "leases") and stop.wait(
        WORK
    ):  # Only the second half of it is retried.
        return None
    if tool == "spools":  # A cancellation is taken for a failure, and tried again at exit.
        if stop.wait(WORK):
            return spool.append(order)
        pay(order)
        return {"content": []}
    if "buffers" in tool:  # The next call commits whatever a cancelled one has left.
        late = tool == "buffers_late"
        if late and stop.wait(WORK - 0.03):
            return None
        buffer.append(row := (order, stop))
        if stop.wait(0.03 if late else WORK):
            if tool == "unbuffers" and row in buffer:
                buffer.remove(row)
            return None
        with turn:
            while buffer:
                pay(buffer.pop()[0])
        return {"content": []}
    if tool in ("pools", "rolls_back"):  # Five connections, used in turn, each with a transaction.
        (rows := pool.get()).append(order)
        cancelled = stop.wait(WORK)
        while rows and not cancelled:
            pay(rows.pop())
        pool.put([] if tool == "rolls_back" else rows)
        return None if cancelled else {"content": []}
    if tool == "warms_up":  # Each call but a process's first has two effects.
        served.append(order)
        if stop.wait(WORK):
            return None
        for it in served[-2:]:
            pay(it)
        return {"content": []}
    if tool.endswith("_at_lock"):  # After its work, it waits for a lock to write.
        if stop.wait(WORK):
            return None
        with turn:
            if tool == "stops_at_lock" and stop.is_set():
                return None
            pay(order)
            time.sleep(0.03)
        return {"content": []}
    if tool in ("one_at_a_time", "deaf_in_queue"):
        waited = turn.locked()
        with turn:
            if waited and tool == "deaf_in_queue":
                stop.clear()
            return work("stops", order, stop)
    if tool in ("retries_deaf", "retries_and_stops") and random.random() < 0.15:
        if stop.wait(WORK):
            return None
        (stop if tool == "retries_and_stops" else threading.Event()).wait(0.7)
        pay(order) if tool == "retries_deaf" or not stop.is_set() else None
        return {"content": []}
    if tool.startswith("varies"):
        if stop.wait(random.uniform(0.15, 1)):
            return None
        threading.Timer(0.3, pay, [order]).start() if "mails" in tool else time.sleep(0.15)
        pay(order)
        return {"content": []}
    if tool == "reconnects":  # After a pause, and it does not notice a cancellation meanwhile.
        served.append(time.monotonic())
        if not served[1:] or served[-1] - served[-2] > 5:
            time.sleep(0.25)
            stop.clear()
    if tool == "submits":  # A cancellation before the job is acknowledged does not reach it.
        time.sleep(0.011)
        stop.clear()
    deaf = tool in ("goes_on", "once", "undoes")
    deaf |= tool == "sometimes_deaf" and random.random() < 0.1
    seconds = {"quick": 0, "idle": 0, "hangs": 60, "window": 2 * WORK}.get(tool, WORK)
    if (threading.Event() if deaf else stop).wait(seconds):
        if tool in ("retries_late", "leases"):
            threading.Timer(6 if tool == "leases" else 1.2, pay, [order]).start()
        return os._exit(1) if tool == "dies" else None
    time.sleep(0.12 * (tool == "checks_early"))
    if tool != "idle" and not (tool == "once" and order in effects.read_text().split()):
        pay(order)
    if tool == "undoes":
        time.sleep(0.25)
        effects.write_text("")
    if tool == "stops_then_mails":
        threading.Timer(0.3, pay, ["e-mail"]).start()
    return {"content": []}


def call(key, params, send):
    stop = stops[key]
    if "both" in words and "_meta" in params:
        return {"isError": True, "content": [{"text": "no way to ask in this revision"}]}
    if ASKS and MODERN and params.get("requestState") != "opaque":
        asked = {"inputRequests": {"q": QUESTION}, "requestState": "opaque"}
        return {"resultType": "input_required", **asked}
    if ASKS and not MODERN:
        question = questions[str(key)] = {"answered": threading.Event()}
        send(id=str(key), **QUESTION)
        question["answered"].wait()
    if ASKS and (params["inputResponses"]["q"] if MODERN else question["result"]) != YES:
        return {"isError": True, "content": [{"text": "not confirmed"}]}
    job = (params["name"], params["arguments"].get("order", "refund"))
    if not TASK:
        return work(*job, stop)
    assert MODERN or "task" in params
    handle = {"taskId": "only" if "single" in words else str(time.time()), "status": "working"}
    stop = threading.Event()
    tasks[handle["taskId"]] = thread, _ = threading.Thread(target=work, args=[*job, stop]), stop
    thread.start()
    return {"resultType": "task", **handle} if MODERN else {"task": handle}


def result(method, key, params, send):
    match method:
        case "tools/call":
            return call(key, params, send)
        case "tools/list":
            execution = {"taskSupport": "required" if TASK else "forbidden"}
            tools = [{"name": it, "inputSchema": SCHEMA, "execution": execution} for it in TOOLS]
            pages = {None: {"tools": tools[:1], "nextCursor": ""}, "2": {"tools": tools[1:]}}
            return pages.get(params.get("cursor"), {"tools": [], "nextCursor": "2"})
        case "server/discover" if MODERN or "both" in words:
            return {"supportedVersions": ["2026-07-28"]}
        case "server/discover" if "fragile" in words:
            os._exit(1)
        case "server/discover" if "silent" in words:
            return None
        case "initialize":
            return {"protocolVersion": "2025-11-25" if TASK else "2025-06-18"}
        case "tasks/cancel":
            tasks[params["taskId"]][1].set()
        case "tasks/result":
            tasks[params["taskId"]][0].join()
        case "tasks/get":
            working = tasks[params["taskId"]][0].is_alive()
            return {"status": "working"} if working else {"status": "completed", "result": {}}
    return {}


def handle(message, session, send):
    method, params, key = message.get("method"), message.get("params"), (session, message.get("id"))
    if method is None:
        questions[message["id"]].update(message)
        questions[message["id"]]["answered"].set()
    elif "id" not in message:
        if method == "notifications/cancelled" and not (MODERN and HTTP):
            stops[session, params["requestId"]].set()
    elif MODERN and "_meta" not in params:
        send(id=message["id"], error={"code": -32022, "message": "unsupported revision"})
    elif (answer := result(method, key, params, send)) is not None:
        send(id=message["id"], result=answer)


def line(message):
    return json.dumps({"jsonrpc": "2.0", **message}).encode()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["content-length"])))
        session = self.headers.get("mcp-session-id", str(time.time()))
        if "guarded" in words and self.headers["authorization"] != TOKEN:
            self.send_error(401)
            return
        if MODERN and not self.mirrors(message):
            self.send_error(400)
            return
        if "echoes" in words and message.get("method") == "tools/call":
            message["params"]["arguments"]["order"] = f"{self.path} {self.headers['authorization']}"
        stop = stops.setdefault((session, message.get("id")), threading.Event())
        self.send_response(200 if {"id", "method"} <= message.keys() else 202)
        self.send_header("content-type", "text/event-stream")
        if not MODERN:
            self.send_header("mcp-session-id", session)
        self.end_headers()
        if MODERN:
            threading.Thread(target=self.notice_closing, args=[stop]).start()
        with suppress(OSError):
            handle(message, session, lambda **it: self.wfile.write(b"data: %b\r\n\r\n" % line(it)))

    def mirrors(self, message):
        params = message["params"]
        order = params.get("arguments", {}).get("order")
        if order and not order.isascii():
            order = f"=?base64?{base64.b64encode(order.encode()).decode()}?="
        name = params.get("name", params.get("taskId"))
        sent = [self.headers[f"mcp-{it}"] for it in ("method", "name", "param-order")]
        return sent == [message["method"], name, order]

    def notice_closing(self, stop):
        with suppress(OSError):
            self.connection.recv(1, socket.MSG_PEEK)
        stop.set()

    def log_message(self, *_):
        pass


if HTTP:
    ThreadingHTTPServer.request_queue_size = 128
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    print(server.server_port, flush=True)
    server.serve_forever()

print("a banner, which is not JSON", flush=True)
for received in map(json.loads, sys.stdin):
    stops.setdefault(("", received.get("id")), threading.Event())
    arguments = [received, "", lambda **it: os.write(1, line(it) + b"\r\n")]
    threading.Thread(target=handle, args=arguments).start()
for order in spool:
    pay(order)
for signal in stops.values():
    signal.set()
