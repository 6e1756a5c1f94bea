"""A stand-in for the Docker engine, on a unix socket. A command gets only its container's environment."""

import json
import re
import struct
import subprocess
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingUnixStreamServer
from urllib.parse import parse_qs, urlsplit


class Container:
    def __init__(self, request, image_environment):
        self.request, self.started, self.process = request, threading.Event(), None
        self.environment = image_environment | dict(entry.split("=", 1) for entry in request["Env"])

    def start(self):
        self.process = subprocess.Popen(
            self.request["Cmd"],
            env=self.environment,
            cwd="/",
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        self.started.set()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def answer(self, body=None, status=200):
        content = b"" if status == 204 else body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def route(self):
        url, engine = urlsplit(self.path), self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        match re.sub(r"^/v[\d.]+/", "/", url.path).strip("/").split("/"):
            case ["version"]:
                self.answer({"ApiVersion": "1.47"})
            case ["_ping"]:
                self.answer(b"OK")
            case ["images", "json"]:
                self.answer([{"Id": "sha256:0"}])
            case ["containers", "create"]:
                self.create(parse_qs(url.query)["name"][0], json.loads(body))
            case ["containers", name, *action] if name in engine.containers:
                self.act(name, *action)
            case _:
                self.answer({"message": "No such container"}, 404)

    do_GET = do_POST = do_DELETE = route

    def create(self, name, request):
        if name in self.server.containers:
            self.answer({"message": "Conflict. The container name is already in use"}, 409)
            return
        self.server.containers[name] = Container(request, self.server.image_environment)
        self.server.requests.append(request)
        self.answer({"Id": name}, 201)

    def act(self, name, action="remove"):
        container = self.server.containers[name]
        if action == "json":
            self.answer({"Id": name, "Config": {"Tty": False}})
        elif action == "start":
            container.start()
            self.answer(status=204)
        elif action == "wait":
            code = container.process.wait()
            self.answer({"StatusCode": code if code >= 0 else 128 - code})
        elif action == "attach":
            self.wfile.write(b"HTTP/1.1 101 UPGRADED\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n\r\n")
            self.close_connection = container.started.wait(60)
            with suppress(BrokenPipeError):
                for line in container.process.stdout:
                    self.wfile.write(struct.pack(">BxxxL", 1, len(line)) + line)
        else:
            if container.process:
                container.process.kill()
            del self.server.containers[name]
            self.answer(status=204)

    def log_message(self, *_):
        pass


@contextmanager
def running(socket_path, image_environment):
    with ThreadingUnixStreamServer(str(socket_path), Handler) as engine:
        engine.daemon_threads = True
        engine.containers, engine.requests, engine.image_environment = {}, [], image_environment
        threading.Thread(target=engine.serve_forever, daemon=True).start()
        yield engine
        engine.shutdown()
        for container in engine.containers.values():
            container.process.kill()
