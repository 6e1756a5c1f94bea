import gc
import os
from contextlib import ExitStack
from functools import partial

import pytest
from hypothesis import HealthCheck, Phase, settings

from tests.ledger.schemas import require_current
from tests.manual.pages import added
from tests.servers import postgres as postgres_server
from tests.servers import s3 as s3_server
from tests.terminal import Terminal
from urc2_tasks.core.workspace import Workspace
from urc2_tasks.ledger.db import current_labels
from urc2_tasks.ledger.db.database import before_commit
from urc2_tasks.ledger.db.migrate import open_ledger

pytest_plugins = ["tests.shortcuts"]

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
    phases=[Phase.explicit, Phase.generate],  # Shrinking a history of runs takes longer than CI may.
)
settings.load_profile("seeded")

# The tests must never touch the ledger, the Airflow or the storage of whoever runs them.
for name in [
    name for name in os.environ if name.startswith(("URC2_", "AIRFLOW", "AWS_")) and name != "URC2_TEST_DATA"
]:
    del os.environ[name]
# With several threads on a busy machine, torch spends its time waiting for them.
os.environ["OMP_NUM_THREADS"] = "1"


DATABASES = ["sqlite", "postgresql"]


@pytest.fixture(autouse=True)
def _spare_the_collector():
    """Each job ends with a full collection, which would take a second over what earlier tests imported."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def _hold_the_current_labels_to_the_history(monkeypatch):
    """After every event of every test, the property tests' random histories among them."""
    refresh = current_labels.refresh

    def checked(connection, event_id):
        refresh(connection, event_id)
        before_commit(connection, lambda: require_current(connection, event_id))

    monkeypatch.setattr(current_labels, "refresh", checked)


@pytest.fixture(scope="session")
def postgres():
    with postgres_server.running() as server:
        yield server


@pytest.fixture(scope="session")
def new_ledger(postgres):
    """Copying a migrated database is quicker than migrating."""
    template = open_ledger(postgres.new_database())
    return partial(postgres.new_database, template.url.database)


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    with s3_server.running(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("URC2_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    return tmp_path / "home"


@pytest.fixture(params=DATABASES)
def workspace(request, home, monkeypatch):
    """An empty ledger on each database. Commands in the same test use it too."""
    if request.param == "postgresql":
        monkeypatch.setenv("URC2_DATABASE_URL", request.getfixturevalue("new_ledger")())
    return Workspace.open()


@pytest.fixture
def urc2(home, capsys, monkeypatch):
    return Terminal(capsys, monkeypatch)


@pytest.fixture
def add_example(tmp_path, monkeypatch):
    """Adds one of the worked examples in CONTRIBUTING.md, by its file's name, and returns its module."""
    with ExitStack() as stack:
        yield lambda name: stack.enter_context(added(name, tmp_path, monkeypatch))
