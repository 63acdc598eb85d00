import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def own_environment(environment):
    """The product sets variables for its child processes."""
    before = dict(os.environ)
    yield
    os.environ.clear()
    os.environ.update(before)


@pytest.fixture(scope="session")
def postgres():
    """A function that gives the URL of a new database, on a server that listens only on its own socket."""
    found = shutil.which("initdb") or next(Path("/usr/lib/postgresql").glob("*/bin/initdb"), None)
    if not found:
        pytest.skip("PostgreSQL is not installed")
    folder, user = Path(tempfile.mkdtemp()), "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
    if user:
        shutil.chown(folder, user)

    def call(program, *arguments):
        command = [Path(found).resolve().with_name(program), *arguments]
        subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

    def database(name):
        call("createdb", "-h", folder, "-U", "test", name)
        return f"postgresql://test@/{name}?host={folder}"

    call("initdb", "-D", "data", "-U", "test", "--auth=trust", "--no-sync", "-E", "UTF8")
    call("pg_ctl", "-D", "data", "-l", "log", "-o", f"-k {folder} -c listen_addresses= -c fsync=off", "-w", "start")
    yield database
    call("pg_ctl", "-D", "data", "-m", "immediate", "stop")
    shutil.rmtree(folder)
