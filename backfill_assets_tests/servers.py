"""Real PostgreSQL, Redis, SeaweedFS and OpenID servers, on loopback and free ports, each in a temporary folder."""

import json
import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import psycopg2
import requests

HOST = "127.0.0.1"
INSTALLED = Path(__file__).parents[1] / ".services" / "bin"


class NotInstalled(Exception):
    def __init__(self, program, advice=" on PATH or in .services/bin: run .ci/install-services"):
        super().__init__(f"needs {program}{advice}")


def find(program, **account):
    """The first copy of a program that the account can run."""
    folders = [INSTALLED, *os.get_exec_path(), *Path("/usr/lib/postgresql").glob("*/bin")]
    for found in filter(None, (shutil.which(program, path=folder) for folder in folders)):
        if subprocess.run(["test", "-x", found], cwd="/", **account).returncode == 0:
            return Path(found).resolve()
    raise NotInstalled(program)


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for _ in range(count)]


def until(condition, what, seconds=120, pause=0.05):
    """Wait for something that another process does, and return what the condition found."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {seconds} s for {what}.")
        time.sleep(pause)
    return found


class Server:
    """A process and its children, which run for the length of a `with` block."""

    options = {}
    stop_signal = signal.SIGKILL

    def __enter__(self):
        self.process = None
        self.folder = Path(tempfile.mkdtemp(prefix=f"backfill-{type(self).__name__.lower()}-"))
        self.log = self.folder / "log"
        try:
            self.prepare()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        with self.log.open("a") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            command = [str(each) for each in self.command]
            self.process = subprocess.Popen(command, cwd=self.folder, start_new_session=True, **streams, **self.options)
        until(lambda: self.process.poll() is not None or self.is_ready(), f"{type(self).__name__} to start")
        if self.process.poll() is not None:
            raise RuntimeError(f"{type(self).__name__} did not start:\n{self.log.read_text()[-3000:]}")

    def stop(self):
        if self.process and self.process.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, self.stop_signal)
            self.process.wait()

    def is_ready(self):
        with suppress(OSError), socket.create_connection((HOST, self.port), timeout=1):
            return True
        return False


class Postgres(Server):
    stop_signal = signal.SIGQUIT  # as a crash: no checkpoint, and the next start recovers from the log

    def prepare(self):
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            nobody = pwd.getpwnam("nobody")
            self.options = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
        initdb = find("initdb", **self.options)
        [self.port], self.password = free_ports(1), secrets.token_hex(8)
        (self.folder / "password").write_text(self.password)
        (self.folder / "password").chmod(0o644)
        setup = ["-U", "backfill", "--pwfile=password", "--auth=password", "-E", "UTF8", "--no-locale", "--no-sync"]
        subprocess.run([initdb, "data", *setup], cwd=self.folder, check=True, stdout=subprocess.DEVNULL, **self.options)
        # -F: no fsync. What was committed still outlives a crash of the server, though not one of the machine.
        self.command = [initdb.with_name("postgres"), "-D", "data", "-h", HOST, "-p", self.port, "-k", "", "-F"]

    def is_ready(self):
        with suppress(psycopg2.OperationalError), closing(connect(self.url("postgres"))):
            return True
        return False

    def url(self, database):
        return f"postgresql+psycopg2://backfill:{self.password}@{HOST}:{self.port}/{database}"

    def new_database(self):
        """The URL of an empty database."""
        name = f"db_{secrets.token_hex(4)}"
        execute(self.url("postgres"), f"CREATE DATABASE {name}")
        return self.url(name)


def connect(url):
    connection = psycopg2.connect(url.replace("+psycopg2", ""))
    connection.autocommit = True
    return connection


def execute(url, statement):
    """Run one statement in PostgreSQL, and return its rows if it has any."""
    with closing(connect(url)) as connection, connection.cursor() as cursor:
        cursor.execute(statement)
        return cursor.fetchall() if cursor.description else None


class Redis(Server):
    def prepare(self):
        [self.port] = free_ports(1)
        self.url = f"redis://{HOST}:{self.port}/0"
        self.command = [find("redis-server"), "--bind", HOST, "--port", self.port, "--save", ""]


class OpenId(Server):
    """A provider that signs in whoever it is told to, with no password."""

    def prepare(self):
        [self.port] = free_ports(1)
        self.issuer = f"http://{HOST}:{self.port}"
        python = Path(__file__).parents[1] / ".venv-openid/bin/python"
        if not python.exists():
            raise NotInstalled("an OpenID provider", ": run make .venv-openid")
        self.command = [python, "-P", Path(__file__).with_name("openid.py"), self.port]
        self.settings = {"issuer": self.issuer, "client_id": "review", "client_secret_env": "REVIEW_SECRET"}

    def add(self, name, **claims):
        """A person with a verified address at example.org, unless the claims say otherwise."""
        with requests.Session() as session:
            session.trust_env = False
            claims = {"email": f"{name}@example.org", "email_verified": True} | claims
            session.put(f"{self.issuer}/users/{name}", json=claims).raise_for_status()


class Seaweed(Server):
    """An S3 server. `environment` points a client at it, and at nothing else."""

    def prepare(self):
        parts = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
        parts.append("s3.port.iceberg")
        ports = dict(zip(parts, free_ports(len(parts)), strict=True))
        self.port, self.key, self.secret = ports["s3.port"], "test", secrets.token_hex(8)
        self.endpoint, self.ports = f"http://{HOST}:{self.port}", ports
        user = {"name": "test", "credentials": [{"accessKey": self.key, "secretKey": self.secret}]}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [user | {"actions": ["Admin"]}]}))
        flags = ports | {
            "dir": self.folder,
            "ip": HOST,
            "ip.bind": HOST,
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 256,
            "volume.max": 200,
            "filer.localSocket": self.folder / "filer.sock",
            "s3": "true",
            "s3.config": "s3.json",
            "s3.localSocket": self.folder / "s3.sock",
        }
        self.command = [find("weed"), "server", *(f"-{name}={value}" for name, value in flags.items())]
        self.environment = {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ENDPOINT_URL_S3": self.endpoint,
            "AWS_ACCESS_KEY_ID": self.key,
            "AWS_SECRET_ACCESS_KEY": self.secret,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "NO_PROXY": HOST,
            "no_proxy": HOST,
        }

    def client(self):
        import s3fs

        options = {"use_listings_cache": False, "skip_instance_cache": True, "config_kwargs": {"proxies": {}}}
        return s3fs.S3FileSystem(endpoint_url=self.endpoint, key=self.key, secret=self.secret, **options)

    def new_folder(self):
        """The URL of an empty place in the bucket. One bucket serves all, as each takes seconds to get its volumes."""
        if not (client := self.client()).exists("backfill"):
            client.mkdir("backfill")
        return f"s3://backfill/{secrets.token_hex(4)}"

    def new_catalog(self):
        """PyIceberg's settings, less the secret key, for an empty catalog of its Iceberg REST server."""
        name, ports = f"lake-{secrets.token_hex(4)}", self.ports
        servers = [
            f"-{part}={HOST}:{ports[f'{part}.port']}.{ports[f'{part}.port.grpc']}" for part in ("master", "filer")
        ]
        command = f"s3tables.bucket -create -name {name} -account 000000000000"
        subprocess.run(
            [find("weed"), "shell", *servers], input=command + "\n", text=True, capture_output=True, check=True
        )
        return {
            "type": "rest",
            "uri": f"http://{HOST}:{ports['s3.port.iceberg']}",
            "prefix": name,
            "s3.endpoint": self.endpoint,
            "s3.region": "us-east-1",
            "s3.access-key-id": self.key,
        }
