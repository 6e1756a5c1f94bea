"""A stand-in for a cluster's API server. It checks each pod by the client's models, and runs it."""

import json
import subprocess
import threading
from contextlib import contextmanager
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from kubernetes.client import ApiClient, V1Pod, V1Secret


def known_fields(model, body):
    """The body, once it is shown to survive the client's model unchanged."""
    client = ApiClient()  # The public ways to deserialise differ between the client's versions.
    assert client.sanitize_for_serialization(client._ApiClient__deserialize(body, model)) == body
    return body


class Pod:
    def __init__(self, body, cluster):
        self.body, self.lines = body, []
        [self.container] = body["spec"]["containers"]
        environment = cluster.image_environment | {
            entry["name"]: entry["value"] for entry in self.container["env"]
        }
        for source in self.container.get("envFrom", ()):
            environment |= cluster.secrets[source["secretRef"]["name"]]
        command = self.container["command"] + self.container["args"]
        self.process = subprocess.Popen(
            command, env=environment, cwd="/", stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )

    def log(self):
        self.lines += self.process.stdout
        self.process.wait()
        return "".join(f"{now()} {line}" for line in self.lines).encode()

    def describe(self):
        code = self.process.poll()
        phase, state = "Running", {"running": {"startedAt": now()}}
        if code is not None:
            self.log()
            phase = "Failed" if code else "Succeeded"
            state = {
                "terminated": {"exitCode": code, "finishedAt": now(), "message": "".join(self.lines[-80:])}
            }
        image = self.container["image"]
        status = {
            "name": "base",
            "image": image,
            "imageID": image,
            "ready": True,
            "restartCount": 0,
            "state": state,
        }
        return self.body | {"status": {"phase": phase, "containerStatuses": [status], "startTime": now()}}


def now():
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def answer(self, body, status=200):
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass

    def route(self):
        url, cluster = urlsplit(self.path), self.server
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        match [self.command, *url.path.split("/")[5:]]:
            case ["POST", "secrets"]:
                cluster.secrets[body["metadata"]["name"]] = known_fields(V1Secret, body)["stringData"]
                self.answer(body, 201)
            case ["DELETE", "secrets", name] if cluster.secrets.pop(name, None):
                self.answer({"kind": "Status"})
            case ["POST", "pods"]:
                cluster.requests.append(known_fields(V1Pod, body))
                cluster.pods[body["metadata"]["name"]] = Pod(body, cluster)
                self.answer(body, 201)
            case ["GET", "pods"]:
                terms = parse_qs(url.query)["labelSelector"][0].split(",")
                wanted = dict(term.split("=") for term in terms if "!" not in term).items()
                pods = [
                    pod for pod in cluster.pods.values() if wanted <= pod.body["metadata"]["labels"].items()
                ]
                self.answer({"items": [pod.describe() for pod in pods]})
            case ["GET", "events"]:
                self.answer({"items": [], "metadata": {}})
            case ["GET", "pods", name, "log"] if name in cluster.pods:
                self.answer(cluster.pods[name].log())
            case ["GET" | "PATCH", "pods", name] if name in cluster.pods:
                self.answer(cluster.pods[name].describe())
            case ["DELETE", "pods", name] if name in cluster.pods:
                cluster.pods[name].process.kill()
                self.answer(cluster.pods.pop(name).body)
            case _:
                self.answer({"kind": "Status", "reason": "NotFound"}, 404)

    do_GET = do_POST = do_PATCH = do_DELETE = route


@contextmanager
def running(kubeconfig, image_environment):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as cluster:
        cluster.pods, cluster.secrets, cluster.requests, cluster.image_environment = (
            {},
            {},
            [],
            image_environment,
        )
        config = {
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "clusters": [{"name": "test", "cluster": {"server": f"http://127.0.0.1:{cluster.server_port}"}}],
            "users": [{"name": "test", "user": {}}],
        }
        kubeconfig.write_text(json.dumps(config))
        threading.Thread(target=cluster.serve_forever, daemon=True).start()
        yield cluster
        cluster.shutdown()
