"""Running whole processes, and noting their wall time and peak memory."""

import os
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

import psutil

QUIET = {
    "TZ": "UTC",
    "DO_NOT_TRACK": "1",
    "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
    "SQLMESH__DISABLE_ANONYMIZED_ANALYTICS": "true",
    "PYTHONDONTWRITEBYTECODE": "",
}
# A child's peak memory starts at its parent's, so a small process stands between.
_MEASURE = """
import os, sys, time
began = time.time()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print("\\n", began, time.time(), usage.ru_maxrss / 1024, usage.ru_utime + usage.ru_stime, file=sys.stderr)
sys.exit(os.waitstatus_to_exitcode(status))
"""


@dataclass
class Clock:
    """Adds up the processes of one job."""

    seconds: float = 0
    cpu_seconds: float = 0
    megabytes: float = 0
    dagster_seconds: float = 0
    """From the end of the last process until Dagster's history had caught up."""
    readers_seconds: float = 0
    """Until readers saw the result, if that was before the process ended."""
    began: float = 0
    """When the last process started."""
    machine_seconds: float = 0
    """The CPU that the whole machine used, so that of Dagster's detached follower too."""

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.megabytes:,.0f} MB"

    @property
    def until_seen(self) -> float:
        return self.readers_seconds or self.seconds

    @contextmanager
    def all_processes(self) -> Iterator[None]:
        before = psutil.cpu_times()
        yield
        after = psutil.cpu_times()
        self.machine_seconds = sum(getattr(after, kind) - getattr(before, kind) for kind in ("user", "nice", "system"))

    def run(self, *command: object, env: Mapping[str, object] | None = None, codes: tuple[int, ...] = (0,)) -> str:
        done = subprocess.run(
            [sys.executable, "-S", "-c", _MEASURE, *map(str, command)],
            env=os.environ | QUIET | {name: str(value) for name, value in (env or {}).items()},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        if done.returncode not in codes:
            raise RuntimeError(f"{command} exited {done.returncode}:\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}")
        self.began, ended, megabytes, cpu_seconds = map(float, done.stderr.split()[-4:])
        self.cpu_seconds += cpu_seconds
        self.seconds += ended - self.began
        self.megabytes = max(self.megabytes, megabytes)
        return done.stdout
