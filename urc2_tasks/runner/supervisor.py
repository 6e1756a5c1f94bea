"""With no Airflow, what starts the desk's orders, and goes on with a run once its wait is over."""

import logging
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime

from urc2_tasks.core.workspace import Workspace
from urc2_tasks.ledger import actions, runs
from urc2_tasks.runner import run_lock
from urc2_tasks.runner.actions import end, sweep
from urc2_tasks.runner.background import RESUME, Order
from urc2_tasks.stages.curate.approval import is_pending
from urc2_tasks.stages.review import is_over

log = logging.getLogger(__name__)

LOOK_EVERY, AFTER_A_FAILURE, STOP_LIMIT = 1, 60, 15
"""Seconds."""


@dataclass
class Supervisor:
    workspace: Workspace
    takes_over: bool = True
    """Whether it also goes on with runs that commands began. The desk of one command is too short-lived."""
    _tokens: set[str] = field(default_factory=set)
    _working: dict["subprocess.Popen[bytes]", tuple[Order, str]] = field(default_factory=dict)
    """Each with the name by which the ledger knows the process."""
    _not_before: dict[str, float] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def submit(self, order: Order) -> None:
        """An order whose token is known is not started again."""
        with self.workspace.ledger.write() as connection:
            about = order.token, order.dataset, order.kind, order.actor
            is_new = actions.add(connection, *about, run_lock.this_process())
        if not is_new:
            return
        self._tokens.add(order.token)
        try:
            process = self._start(order)
        except OSError:
            end(self.workspace.ledger, order.token)
            raise
        with self.workspace.ledger.write() as connection:
            actions.hand_to(connection, order.token, process)

    def resumes(self, run: runs.RunRecord) -> bool:
        """A run of this machine, unless a command that still lives has it."""
        if run.runner != "cli" or run.owner.rsplit(":", 2)[0] != socket.gethostname():
            return False
        if not self.takes_over and self._began(run) not in self._tokens:
            return False
        with self._lock:
            is_ours = run.owner in [process for _, process in self._working.values()]
        return is_ours or run_lock.is_gone(run.owner, run.heartbeat_at)

    @contextmanager
    def watching(self) -> Iterator[None]:
        done = threading.Event()

        def watch() -> None:
            complaint = ""
            while not done.wait(LOOK_EVERY):
                try:
                    self._look()
                except Exception as error:  # The ledger may be away for a while.
                    if complaint != (complaint := str(error)):
                        log.warning("The desk cannot look at the runs, and will keep trying: %s", error)

        (thread := threading.Thread(target=watch, daemon=True)).start()
        try:
            yield
        finally:
            done.set()
            thread.join()
            self._stop()

    def _look(self) -> None:
        self._reap()
        ledger = self.workspace.ledger
        sweep(ledger)
        with ledger.read() as connection:
            waiting = [run for run in runs.recent(connection, datetime.now(UTC)) if run.state == "waiting"]
        with self._lock:
            driven = {
                one.dataset for one, _ in self._working.values() if one.kind in (RESUME, *runs.WITH_REVIEW)
            }
        for run in waiting:
            if run.dataset in driven or time.monotonic() < self._not_before.get(run.dataset, 0):
                continue
            is_due = is_over(ledger, run.id) if run.vote_cutoff is None else not is_pending(ledger, run.id)
            if is_due and self.resumes(run):
                form = {"dataset": run.dataset, "run": run.id, "for_a_command": not self._began(run)}
                self._start(Order(kind=RESUME, form=form))

    def _began(self, run: runs.RunRecord) -> str | None:
        with self.workspace.ledger.read() as connection:
            return actions.that_began(connection, run.chain_id)

    def _start(self, order: Order) -> str:
        command = [sys.executable, "-P", "-m", "urc2_tasks.runner.background"]
        # Ctrl-C reaches only us.
        process = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
        name = run_lock.process_name(process.pid)
        with self._lock:
            self._working[process] = order, name
        assert process.stdin
        with process.stdin:
            process.stdin.write(order.model_dump_json().encode())
        return name

    def _reap(self) -> None:
        with self._lock:
            ended = [(one, *self._working[one]) for one in self._working if one.poll() is not None]
        for process, order, name in ended:
            end(self.workspace.ledger, order.token)
            held = run_lock.holder(self.workspace, order.dataset)
            if held and held.state == "running" and held.owner == name:
                cause = "its process was killed, perhaps for lack of memory"
                run_lock.release(self.workspace, held.id, "failed", cause)
            if process.returncode and order.kind == RESUME:
                self._not_before[order.dataset] = time.monotonic() + AFTER_A_FAILURE
            with self._lock:
                del self._working[process]

    def _stop(self) -> None:
        """A run that is at work is cancelled, as by Ctrl-C. One that waits stays."""
        for process in self._working:
            process.send_signal(signal.SIGINT)
        for process in self._working:
            try:
                process.wait(STOP_LIMIT)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
        self._reap()
