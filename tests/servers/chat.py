"""A stand-in for an OpenAI-compatible server, whose model is a function that the test gives."""

import json
import math
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MODEL = "mock-1"


@dataclass
class Failure:
    status: int
    message: str = "It went wrong."
    code: str | None = None
    headers: dict = field(default_factory=dict)


def says(text, *steps, finish="stop"):
    """A choice. Each step gives tokens their probabilities, first the one that was written."""

    def entry(token, chance):
        raw = token if isinstance(token, bytes) else token.encode()
        logprob = math.log(chance) if chance else -9999.0
        return {"token": raw.decode(errors="replace"), "bytes": list(raw), "logprob": logprob}

    listed = [[entry(*pair) for pair in step.items()] for step in steps]
    return {
        "index": 0,
        "message": {"role": "assistant", "content": text},
        "logprobs": {"content": [top[0] | {"top_logprobs": top} for top in listed]} if steps else None,
        "finish_reason": finish,
    }


def question(request):
    return request["messages"][-1]["content"].rpartition("\n")[2]


class Server(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.model = lambda request: says("green", {"green": 0.9, "red": 0.06, "blue": 0.04})
        self.trial = lambda request: says("Cat", {"Cat": 0.6, "Dog": 0.3})
        self.key = None
        self.requests, self.trials, self.paid, self.authorizations = [], [], [], set()
        self.tokens = self.busy = self.most_busy = 0
        self.lock = threading.Lock()

    def respond(self, request, authorization):
        self.authorizations.add(authorization)
        if self.key and authorization != f"Bearer {self.key}":
            return Failure(401, f"Incorrect API key provided: {authorization}", "invalid_api_key")
        if request["model"] != MODEL:
            return Failure(404, f"The model `{request['model']}` does not exist.", "model_not_found")
        is_trial = "animal" in question(request)
        (self.trials if is_trial else self.requests).append(request)
        with self._working():
            choice = (self.trial if is_trial else self.model)(request)
        if isinstance(choice, Failure):
            return choice
        prompt = sum(len(message["content"]) // 3 + 4 for message in request["messages"])
        with self.lock:
            self.tokens += prompt + 2
            self.paid += [] if is_trial else [json.dumps(request)]
        return {
            "model": f"{MODEL}-snapshot",
            "choices": [choice if request.get("logprobs") else choice | {"logprobs": None}],
            "usage": {"prompt_tokens": prompt, "completion_tokens": 2, "total_tokens": prompt + 2},
        }

    @contextmanager
    def _working(self):
        with self.lock:
            self.busy += 1
            self.most_busy = max(self.most_busy, self.busy)
        yield
        with self.lock:
            self.busy -= 1


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        reply = self.server.respond(request, self.headers["Authorization"])
        if isinstance(reply, Failure):
            self._send(reply.status, {"error": {"message": reply.message, "code": reply.code}}, reply.headers)
        else:
            self._send(200, reply, {})

    def do_HEAD(self):
        """As the model hub answers for a gated model."""
        self.send_response(403)
        self.send_header("X-Error-Code", "GatedRepo")
        self.end_headers()

    def _send(self, status, body, headers):
        content = json.dumps(body).encode()
        self.send_response(status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(content),
            **headers,
        }.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


@contextmanager
def running():
    with Server() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
