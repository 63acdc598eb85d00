"""Commands in real processes, which can be paused, killed or failed at a chosen step.

The product has no hooks for this: the child wraps the calls that reach the disk.
"""

import errno
import multiprocessing
import os
import pkgutil
import signal
import sqlite3
import stat
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from unittest.mock import patch

import sqlalchemy as sa

from backfill_assets.ledger.database import Ledger

PATIENCE = 180
"""Seconds after which a child counts as stuck."""

processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload(["backfill_assets_tests.promises.warm", __name__])


class Child:
    """One command. `trouble` is called in the child, with its end of a pipe, before the command starts."""

    def __init__(self, box, *arguments, trouble=None):
        self._pipe, theirs = processes.Pipe()
        self._process = processes.Process(
            target=_serve, args=(box, arguments, trouble, theirs, dict(os.environ)), daemon=True
        )
        self._process.start()
        theirs.close()
        assert self.heard() == "started"

    def heard(self, patience=PATIENCE):
        """The child's next word: None if it has died."""
        assert self._pipe.poll(patience), "the child is stuck"
        try:
            return self._pipe.recv()
        except EOFError:
            return None

    def ends_within(self, seconds):
        return self._pipe.poll(seconds)

    def result(self):
        """What the command came to: None if it was killed."""
        result = self.heard()
        self._process.join(PATIENCE)
        assert result or self._process.exitcode == -signal.SIGKILL, "the command ended in a traceback"
        return result

    def resume(self):
        self._pipe.send("go on")
        return self.result()

    def kill(self):
        self._process.kill()
        self._process.join(PATIENCE)


def paused(box, *arguments, before):
    """A child that has got as far as its first call of `before`, and waits there."""
    child = Child(box, *arguments, trouble=Pause(before))
    assert child.heard() == "paused"
    return child


@dataclass
class Pause:
    target: str
    times: int = 1
    """The call before which to pause."""

    def __call__(self, pipe):
        real, calls = pkgutil.resolve_name(self.target), count(1)

        def wait(*arguments, **named):
            if next(calls) == self.times:
                pipe.send("paused")
                pipe.recv()
            return real(*arguments, **named)

        patch(self.target, wait).start()


@dataclass
class Step:
    name: str
    number: int


@dataclass
class Fault:
    """Goes wrong at a command's first durable step from number `n` on. The child's first word is then that `Step`.

    All the syncs between two other steps share a number. Lanes sync at their own pace, and must not shift later steps.
    """

    root: Path
    n: int
    how: str = "kill"
    """`kill`; `error`, once; or `errors`, from then on."""

    def __call__(self, pipe):
        others, reached = [], count()

        def step(name):
            if not (is_sync := name == "before a sync"):
                others.append(name)
            if (number := 2 * len(others) + is_sync) < self.n:
                return
            if is_first := not next(reached):
                pipe.send(Step(name, number))
                if self.how == "kill":
                    os.kill(os.getpid(), signal.SIGKILL)
            if is_first or self.how == "errors":
                if "commit" in name:
                    raise sa.exc.OperationalError("COMMIT", None, sqlite3.OperationalError("disk I/O error"))
                raise OSError(errno.EIO, os.strerror(errno.EIO))

        _announce_durable_steps(step, self.root)


def _announce_durable_steps(step, root):
    write, fsync = Ledger.write, os.fsync

    @contextmanager
    def announced_write(ledger):
        with write(ledger) as transaction:
            yield transaction
            step("before a commit")
        step("after a commit")  # an error here is a commit whose reply is lost

    def announced_fsync(descriptor):
        if stat.S_ISREG(os.fstat(descriptor).st_mode):
            step("before a sync")
        fsync(descriptor)

    def announced(name):
        real = getattr(Path, name)

        def call(path, *arguments, **named):
            if path.is_relative_to(root) and (name != "unlink" or path.exists()):
                step(f"before {name} of {path.name}")
            return real(path, *arguments, **named)

        return call

    Ledger.write, os.fsync = announced_write, announced_fsync
    for name in ("replace", "unlink", "write_text"):
        setattr(Path, name, announced(name))


def _serve(box, arguments, trouble, pipe, environment):
    os.environ.clear()
    os.environ.update(environment)
    if trouble:
        trouble(pipe)
    pipe.send("started")
    pipe.send(box.cli("--json", *arguments))
