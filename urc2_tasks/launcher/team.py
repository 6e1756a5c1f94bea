"""The two one-off services of docker-compose.yml. Each runs at every start, and repeats nothing.

python -m urc2_tasks.launcher.team prepare ROOT UID:GID
python -m urc2_tasks.launcher.team setup ROOT
"""

import base64
import json
import os
import secrets
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

from urc2_tasks import home
from urc2_tasks.launcher.settings import STAGE_POOL, STAGE_POOL_ABOUT, USER

ROLES = ("airflow", "urc2")
REVIEWER_ROLE = (
    ("roles", "create", "Reviewer"),
    ("roles", "add-perms", "Reviewer", "--action", "can_read", "--resource", "Website", "Plugins"),
)
"""Airflow's commands for a role that reaches the desk and nothing else."""


def prepare(root: Path, uid: int, gid: int) -> None:
    """Run as root, before anything else."""
    fernet = base64.urlsafe_b64encode(secrets.token_bytes(32)).decode()
    contents = {
        "superuser/password": secrets.token_hex(24),
        "secrets/admin-password": secrets.token_urlsafe(15),
        "secrets/pgpass": "".join(f"*:*:*:{role}:{secrets.token_hex(24)}\n" for role in ROLES),
        "secrets/airflow.cfg": (
            f"[core]\nfernet_key = {fernet}\n[api]\nsecret_key = {secrets.token_hex(32)}\n"
            f"[api_auth]\njwt_secret = {secrets.token_hex(64)}\n"
        ),
    }
    for name, content in contents.items():
        path, draft = root / name, root / f"{name}.new"
        if not path.exists():
            draft.touch(mode=0o600)
            draft.write_text(content)
            draft.replace(path)
        os.chown(path, uid, gid)
    for volume in (root / "home", root / "artifacts", root / "models"):
        if volume.stat().st_uid != uid:
            for path in [*volume.rglob("*"), volume]:
                os.chown(path, uid, gid, follow_symlinks=False)
    if (root / "inbox").stat().st_uid == 0:  # As Docker creates it. An inbox of the user's stays theirs.
        os.chown(root / "inbox", uid, gid)


def setup(root: Path) -> None:
    from urc2_tasks.ledger.db import migrate, roles
    from urc2_tasks.ledger.db.database import Ledger

    home.home()  # Looking them up makes them private, before Airflow writes a log there.
    home.artifact_root()
    server = urlsplit(home.database_url()).netloc.rpartition("@")[2]
    superuser = Ledger(f"postgresql://postgres:{(root / 'superuser/password').read_text()}@{server}/postgres")
    for line in (root / "secrets/pgpass").read_text().splitlines():
        role, password = line.split(":")[3:]
        roles.add_owner(superuser, role, password, adds_roles=role == "urc2")
    migrate.migrate(Ledger(home.database_url()))
    _airflow("db", "migrate")
    _airflow("fab-db", "migrate")
    pools = json.loads(_airflow("pools", "list", "--output", "json").splitlines()[-1])
    if STAGE_POOL not in [pool["pool"] for pool in pools]:
        _airflow("pools", "set", STAGE_POOL, "1", STAGE_POOL_ABOUT)
    if not json.loads(_airflow("users", "list", "--output", "json").splitlines()[-1]):
        about = ("--firstname", "URC²", "--lastname", "Admin", "--email", f"{USER}@localhost")
        typed = f"{(root / 'secrets/admin-password').read_text()}\n" * 2
        _airflow("users", "create", "--username", USER, "--role", "Admin", *about, typed=typed)
    for command in REVIEWER_ROLE:
        _airflow(*command)
    print(f"Log in as {USER}, with: docker compose exec api-server cat {root}/secrets/admin-password")


def _airflow(*arguments: str, typed: str = "") -> str:
    # With no terminal of its own, the command reads the password from its input.
    done = subprocess.run(
        [sys.executable, "-m", "airflow", *arguments],
        input=typed,
        text=True,
        capture_output=True,
        start_new_session=True,
    )
    if done.returncode:
        sys.exit(f"airflow {' '.join(arguments[:2])} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


if __name__ == "__main__":
    if sys.argv[1] == "prepare":
        prepare(Path(sys.argv[2]), *map(int, sys.argv[3].split(":")))
    else:
        setup(Path(sys.argv[2]))
