"""Servers for tests, each on a free loopback port."""

import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

import ptts


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def chunk(content=None, finish=None, **delta):
    return {"choices": [{"delta": {"content": content, **delta}, "finish_reason": finish}]}


GOOD = [chunk("It is"), chunk(" \\boxed{4}"), chunk(finish="stop"), "[DONE]"]


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self.server.fetched.append((self.path, self.headers))
        cards = [{"id": name, **self.server.card} for name in self.server.models]
        self._reply((200, {}, self.server.routes.get(self.path, {"data": cards})))

    def do_HEAD(self):
        self.server.fetched.append((self.path, self.headers))
        self.send_error(404)

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if self.path in self.server.routes:
            return self._reply((200, {}, self.server.routes[self.path]))
        if "Count to ten." in json.dumps(body) and self.server.answers_trials:
            return self._reply([chunk("One", "length")])
        self.server.requests.append((time.monotonic(), self.headers, body))
        return self._reply(self.server.respond(body))

    def _reply(self, reply):
        status, headers, body = reply if isinstance(reply, tuple) else (200, {}, None)
        self.send_response(status)
        kind = "text/event-stream" if body is None else "application/json"
        for name, value in {"content-type": kind, **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if body is not None:
            self.wfile.write(json.dumps(body).encode())
            return
        try:
            for event in reply:
                data = event if isinstance(event, str) else json.dumps(event, ensure_ascii=False)
                field = "" if data.startswith(":") else "data: "  # a comment has none
                self.wfile.write(f"{field}{data}\r\n\r\n".encode())
        except OSError:
            self.server.hang_ups += 1


class _Server(ThreadingHTTPServer):
    request_queue_size = 512


@contextmanager
def mock_server(respond, models=("mock",), answers_trials=True, card=None, routes=None):
    """`respond` maps a body to the events of a stream, or to a status, headers and JSON.
    `card` adds to each listed model, and `routes` has the fixed replies of other paths."""
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.card, server.routes = card or {}, routes or {}
        server.respond, server.models, server.answers_trials = respond, models, answers_trials
        server.requests, server.fetched, server.hang_ups = [], [], 0
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextmanager
def served(*replies, arguments=None, **options):
    """A mock and a solver on it. The last reply repeats."""
    turn = count()

    def respond(body):
        reply = replies[min(next(turn), len(replies) - 1)]
        return reply(body) if callable(reply) else reply

    arguments = {"backoff": 0.01, **(arguments or {})}
    with (
        mock_server(respond, **options) as server,
        ptts.Solver(base_url=server.url, engine_args=arguments) as solver,
    ):
        yield server, solver


def one(solver, **sampling):
    return solver.solve(["Q"], "single", **sampling)[0]
