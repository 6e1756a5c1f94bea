"""Who can open what. Other accounts are real ones, so these tests need root."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests import toy

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="Only root can act as another account.")

STRANGER, COLLEAGUE, TEAM = 61001, 61002, 61000
OPEN_HOME = Path(__file__).parents[1] / "homes/0007.tar.xz"
"""Its release left every file readable."""


@pytest.fixture
def home(monkeypatch):
    """Under the usual umask, in a folder that every account can enter."""
    before = os.umask(0o022)
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        monkeypatch.setenv("URC2_HOME", f"{name}/home")
        monkeypatch.chdir(name)
        yield Path(name, "home")
    os.umask(before)


def may(account, flag, *folders):
    """The files under these folders for which `test FLAG` holds, for one who knows their names."""
    files = [str(path) for one in folders for path in (Path(one), *Path(one).rglob("*")) if path.is_file()]
    assert files
    script = f'for file; do if test {flag} "$file"; then echo "$file"; fi; done'
    done = run_as(account, "sh", "-c", script, "sh", *files)
    return done.stdout.splitlines(), files


def run_as(account, *command):
    groups = [TEAM] if account == COLLEAGUE else []
    return subprocess.run(
        command, user=account, group=account, extra_groups=groups, text=True, capture_output=True
    )


def readable(*folders, by=STRANGER):
    return may(by, "-r", *folders)[0]


def curate(urc2):
    toy.write(".")
    Path("bad.csv").write_text("id,text,label\nnew,a text,red\nodd,another text,purple\n")
    urc2("ingest", "toy", "rows.csv")
    urc2("run", "toy", "--config", "settings.toml", "--set", "review.budget=0")
    urc2("ingest", "toy", "bad.csv", "--skip-bad")


def test_a_new_home_is_private_and_an_export_follows_the_umask(urc2, home):
    curate(urc2)
    urc2("export", "toy", "labels.csv")
    assert readable(home, "labels.csv") == ["labels.csv"]


def test_a_home_that_exists_is_closed_by_any_command(urc2, home):
    shutil.unpack_archive(OPEN_HOME, ".")
    assert readable(home)
    urc2("status")
    assert readable(home) == []


def test_a_ledger_and_artifacts_elsewhere_are_private_new_or_old(urc2, home, monkeypatch):
    monkeypatch.setenv("URC2_DATABASE_URL", f"sqlite:///{home.parent}/my.db")
    monkeypatch.setenv("URC2_ARTIFACT_ROOT", f"file://{home.parent}/store")
    curate(urc2)
    assert readable("my.db", "store", home) == []
    subprocess.run(["chmod", "-R", "go+rX", "my.db", "store"], check=True)
    urc2("status")
    assert readable("my.db", "store") == []


@pytest.mark.parametrize("kind", ["for all", "another's", "with other files"])
def test_a_folder_that_is_not_plainly_ours_keeps_its_mode_and_what_we_put_there_is_private(urc2, home, kind):
    home.mkdir()
    if kind == "for all":
        home.chmod(0o1777)
    elif kind == "another's":
        os.chown(home, COLLEAGUE, TEAM)
    else:
        (home / "site").mkdir()
    before = home.stat().st_mode
    curate(urc2)
    assert home.stat().st_mode == before
    assert readable(home / "ledger.db", home / "artifacts", home / "refused") == []


def test_in_a_root_with_other_files_only_our_folders_are_closed(urc2, home, monkeypatch):
    monkeypatch.setenv("URC2_ARTIFACT_ROOT", "data")
    Path("data/site").mkdir(parents=True)
    Path("data/site/index.html").touch()
    urc2("ingest", "toy", toy.write(".") / "rows.csv")
    urc2("run", "toy", "--config", "settings.toml", "--set", "review.budget=0")
    assert readable("data") == ["data/site/index.html"]


def test_a_vendor_who_was_let_into_the_inbox_still_delivers_and_reads_nothing_else(urc2, home):
    shutil.unpack_archive(OPEN_HOME, ".")
    for name in ("crowd", "_accepted/crowd", "_uploads/crowd"):
        (home / "inbox" / name).mkdir(parents=True)
    shutil.copy("first.csv", home / "inbox/_accepted/crowd")
    shutil.copy("first.csv", home / "inbox/_uploads/crowd")
    os.chown(home / "inbox/crowd", STRANGER, STRANGER)
    urc2("status")
    assert run_as(STRANGER, "cp", "second.csv", home / "inbox/crowd").returncode == 0
    assert [name for name in readable(home) if Path(name).stat().st_size] == [
        f"{home}/inbox/crowd/second.csv"
    ]


def test_a_group_reads_and_writes_old_and_new_files_until_it_is_no_longer_named(urc2, home, monkeypatch):
    curate(urc2)
    monkeypatch.setenv("URC2_GROUP", str(TEAM))
    urc2("ingest", "other", "rows.csv")
    urc2("run", "other", "--config", "settings.toml", "--set", "review.budget=0")
    writable, files = may(COLLEAGUE, "-w", home / "ledger.db", home / "artifacts", home / "refused")
    assert writable == files
    assert (
        run_as(
            COLLEAGUE, "mkdir", *(f"{home}/artifacts/{one}/runs/new" for one in ("toy", "other"))
        ).returncode
        == 0
    )
    assert readable(home) == []

    monkeypatch.delenv("URC2_GROUP")
    urc2("status")
    assert readable(home, by=COLLEAGUE) == []


def test_an_unknown_group_is_refused(urc2, monkeypatch):
    monkeypatch.setenv("URC2_GROUP", "no-such-team")
    assert "the group 'no-such-team'" in urc2("status", code=2).err
