"""Running whole processes, and noting their wall time and peak memory."""

import os
import subprocess
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass

QUIET = {
    "TZ": "UTC",
    "DO_NOT_TRACK": "1",
    "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
    "SQLMESH__DISABLE_ANONYMIZED_ANALYTICS": "true",
    "PYTHONDONTWRITEBYTECODE": "",
}


@dataclass
class Clock:
    """Adds up the processes of one job."""

    seconds: float = 0
    megabytes: float = 0
    dagster_seconds: float = 0

    def run(self, *command: object, env: Mapping[str, object] | None = None, codes: tuple[int, ...] = (0,)) -> str:
        environment = os.environ | QUIET | {name: str(value) for name, value in (env or {}).items()}
        with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
            began = time.perf_counter()
            process = subprocess.Popen(
                list(map(str, command)), env=environment, stdin=subprocess.DEVNULL, stdout=out, stderr=err
            )
            _, status, usage = os.wait4(process.pid, 0)
            self.seconds += time.perf_counter() - began
            self.megabytes = max(self.megabytes, usage.ru_maxrss / 1024)
            process.returncode = os.waitstatus_to_exitcode(status)
            out.seek(0)
            err.seek(0)
            if process.returncode not in codes:
                raise RuntimeError(
                    f"{command} exited {process.returncode}:\n{out.read()[-3000:]}\n{err.read()[-3000:]}"
                )
            return out.read()
