"""A stand-in for the Hugging Face Hub, which serves each folder under a root as a model or a dataset."""

import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

COMMIT = "c0" * 20


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path.startswith("/api/datasets/"):
            self._describe(
                self.path.removeprefix("/api/datasets/").partition("?")[0].partition("/revision/")[0]
            )
            return
        name, _, rest = self.path.strip("/").partition("/resolve/")
        file = self.server.root / name / rest.partition("/")[2]
        content = file.read_bytes() if rest and file.is_file() else None
        self.send_response(404 if content is None else 200)
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("Content-Length", str(len(content or b"")))
        if content is None:
            self.send_header("X-Error-Code", "EntryNotFound")
        else:
            self.send_header("ETag", hashlib.sha256(content).hexdigest())
        self.end_headers()
        if content and self.command == "GET":
            self.wfile.write(content)

    do_HEAD = do_GET

    def _describe(self, name):
        folder = self.server.root / "datasets" / name
        files = [
            {"rfilename": path.relative_to(folder).as_posix(), "size": path.stat().st_size}
            for path in folder.rglob("*")
            if path.is_file()
        ]
        content = json.dumps({"id": name, "sha": COMMIT, "siblings": files}).encode()
        self.send_response(200 if files else 404)
        if not files:
            self.send_header("X-Error-Code", "RepoNotFound")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


@contextmanager
def running(root):
    """Yields the variables that make a new process use it."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as hub:
        hub.root = root
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        yield {
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
            "HF_HOME": str(root / "cache"),
            "no_proxy": "127.0.0.1",
        }
        hub.shutdown()
