"""Starts each run as a fork of a warm process, and can tell when one has died. `dagster.yaml` names this class.

Dagster's own launcher imports everything again for every run, and a run whose process is killed stays "started"
for ever, holding its place in the queue.
"""

import multiprocessing
import os
import signal
import socket
from collections.abc import Mapping
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, Self

import dagster as dg
from dagster._core.definitions.reconstruct import ReconstructableJob
from dagster._core.errors import DagsterExecutionInterruptedError
from dagster._core.launcher.base import CheckRunHealthResult, LaunchRunContext, RunLauncher, WorkerStatus
from dagster._grpc.impl import core_execute_run
from dagster._serdes import ConfigurableClass
from dagster._utils.hosted_user_process import recon_job_from_origin
from dagster._utils.interrupts import capture_interrupts

from backfill_assets.ledger.locks import file_lock

_WORKER_TAG = ".dagster/worker"  # The prefix hides it in the UI.
_PRELOAD = [
    __name__,
    "backfill_assets.defs.definitions",
    "backfill_assets.defs.private.recorder",
    "backfill_assets.defs.private.storage",
    "dagster._core.definitions.external_asset",
    "dagster._core.storage.fs_io_manager",
    "dagster._core.storage.legacy_storage",
]


class ForkingLauncher(RunLauncher[dg.DagsterInstance], ConfigurableClass):
    def __init__(self, inst_data: Any = None) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._inst_data = inst_data
        self._workers: list[BaseProcess] = []

    @property
    def inst_data(self) -> Any:
        return self._inst_data

    @classmethod
    def config_type(cls) -> Any:
        return {}

    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Mapping[str, Any]) -> Self:
        return cls(inst_data)

    def warm_up(self) -> None:
        """Start importing now what the first run will need."""
        from multiprocessing import forkserver

        forkserver.set_forkserver_preload(_PRELOAD)
        forkserver.ensure_running()

    def launch_run(self, context: LaunchRunContext) -> None:
        run = context.dagster_run
        assert run.job_code_origin, "Only runs of a code location are launched."
        self.warm_up()
        forks = multiprocessing.get_context("forkserver")
        ready, announce = forks.Pipe(duplex=False)
        job = recon_job_from_origin(run.job_code_origin)
        worker = forks.Process(target=_work, args=(self._instance.get_ref(), job, run.run_id, announce))
        with ready:
            with announce:
                worker.start()
            ready.recv()
        self._workers = [*(other for other in self._workers if other.is_alive()), worker]

    def terminate(self, run_id: str) -> bool:
        run = self._instance.get_run_by_id(run_id)
        if not run or run.is_finished:
            return False
        self._instance.report_run_canceling(run)
        if self._has_died(run):
            self._instance.report_run_canceled(run, "Its process had already ended.")
        elif pid := _local_pid(run):
            _interrupt(pid)
        return True

    @property
    def supports_check_run_worker_health(self) -> bool:
        return True

    def check_run_worker_health(self, run: dg.DagsterRun) -> CheckRunHealthResult:
        if self._has_died(run):
            return CheckRunHealthResult(WorkerStatus.FAILED, "its process has ended")
        return CheckRunHealthResult(WorkerStatus.RUNNING)

    def dispose(self) -> None:
        """Runs do not outlive the server: each is interrupted, and what it built is kept for the next attempt."""
        for worker in self._workers:
            if worker.pid and worker.is_alive():
                _interrupt(worker.pid)
        for worker in self._workers:
            worker.join(timeout=10)
            worker.kill()

    def _has_died(self, run: dg.DagsterRun) -> bool:
        """A worker holds a lock for as long as it lives. Its process id alone could be someone else's by now."""
        if not _local_pid(run):
            return False
        with file_lock(_lock_file(self._instance, run.run_id), shared=True, wait=False) as is_free:
            return is_free


def _work(instance_ref: Any, job: ReconstructableJob, run_id: str, announce: Connection) -> None:
    with (
        capture_interrupts(),
        dg.DagsterInstance.from_ref(instance_ref) as instance,
        file_lock(_lock_file(instance, run_id)),
    ):
        instance.add_run_tags(run_id, {_WORKER_TAG: f"{os.getpid()}@{socket.gethostname()}"})
        announce.send("ready")
        if run := instance.get_run_by_id(run_id):
            # Dagster has put any error in the run's log before it raises. On the terminal, a hold would be a traceback.
            os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
            with suppress(Exception, KeyboardInterrupt, DagsterExecutionInterruptedError):
                for _ in core_execute_run(job, run, instance, inject_env_vars=False):
                    pass


def _lock_file(instance: dg.DagsterInstance, run_id: str) -> Path:
    return Path(instance.storage_directory(), run_id, "worker.lock")


def _local_pid(run: dg.DagsterRun) -> int | None:
    pid, _, host = run.tags.get(_WORKER_TAG, "").partition("@")
    return int(pid) if host == socket.gethostname() else None


def _interrupt(pid: int) -> None:
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGINT)
