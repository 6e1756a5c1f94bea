import gzip
import json

import pytest


@pytest.fixture
def file(tmp_path):
    """Write text, bytes or a list of JSON objects to a file of this name, gzipped if the name says so."""

    def write(name, content):
        if isinstance(content, list):
            content = "".join(json.dumps(row) + "\n" for row in content)
        data = content.encode() if isinstance(content, str) else content
        path = tmp_path / name
        path.write_bytes(gzip.compress(data) if name.lower().endswith(".gz") else data)
        return path

    return write
