"""A real S3-compatible server on loopback: SeaweedFS."""

import json
import secrets
import uuid
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from tests.servers.programs import background, eventually, free_port, program
from urc2_tasks.storage import open_url


@dataclass
class S3:
    credentials: dict

    def new_prefix(self):
        return f"s3://urc2/{uuid.uuid4().hex}"

    @property
    def fs(self):
        return open_url("s3://urc2", self.credentials)[0]


@contextmanager
def running(folder):
    key, secret = secrets.token_hex(8), secrets.token_hex(16)
    identity = {
        "name": "test",
        "credentials": [{"accessKey": key, "secretKey": secret}],
        "actions": ["Admin"],
    }
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    parts = ("master", "volume", "filer", "s3")
    ports = {f"{part}.port{kind}": free_port() for part in parts for kind in ("", ".grpc")}
    command = [program("weed"), "server", "-s3", f"-dir={folder}", f"-s3.config={folder / 's3.json'}"]
    command += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-s3.port.iceberg=0"]
    command += [
        "-master.volumeSizeLimitMB=256",
        "-volume.max=32",
        *(f"-{n}={port}" for n, port in ports.items()),
    ]
    server = S3(
        {
            "AWS_ACCESS_KEY_ID": key,
            "AWS_SECRET_ACCESS_KEY": secret,
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}",
        }
    )

    def is_up():
        with suppress(Exception):
            server.fs.makedirs("urc2", exist_ok=True)
            return server.fs.pipe_file("urc2/up", b"1")

    with background(command, folder / "weed.log", cwd=folder):
        eventually(is_up, "SeaweedFS", 120)
        yield server
