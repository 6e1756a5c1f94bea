"""Public data that lies beside the checkout and is read in place."""

import os
from pathlib import Path

import pytest

DATA = Path(os.environ.get("URC2_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))


def public(name):
    path = DATA / name
    if not path.exists():
        pytest.skip(f"the public data {name} is not under {DATA}; set URC2_TEST_DATA")
    return path
