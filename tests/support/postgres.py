"""A real PostgreSQL server and a real PgBouncer, started for the test run."""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest

from tests.support import missing
from tests.support.processes import eventually

_numbers = itertools.count()


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


class Postgres:
    def __init__(self, programs, folder):
        self._programs, self._folder = programs, folder
        self.port = _free_port()

    def run(self, program, *arguments):
        as_owner = ["runuser", "-u", "postgres", "--"] if os.geteuid() == 0 else []  # not as root
        command = [*as_owner, self._programs / program, "-D", self._folder / "data", *arguments]
        subprocess.run(command, check=True, cwd=self._folder, stdout=subprocess.DEVNULL)

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k {self._folder} -F"
        self.run("pg_ctl", "-w", "-l", self._folder / "log", "-o", options, "start")

    def stop(self):
        self.run("pg_ctl", "-w", "-m", "immediate", "stop")

    def new_database(self):
        """Its URL, as hosts hand them out."""
        name, server = f"test{next(_numbers)}", f"postgres://bot:hunter2pass@127.0.0.1:{self.port}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"


@contextmanager
def running_postgres():
    found = [*map(str, Path("/usr/lib/postgresql").glob("*/bin/initdb")), shutil.which("initdb")]
    if not found[0]:
        missing("PostgreSQL's initdb is not installed")
    with tempfile.TemporaryDirectory() as folder:
        if os.geteuid() == 0:
            shutil.chown(folder, "postgres")
        server = Postgres(Path(found[0]).parent, Path(folder))
        server.run("initdb", "-A", "trust", "-N", "-U", "bot", "-E", "UTF8", "--no-locale")
        access = Path(folder) / "data" / "pg_hba.conf"  # any other user is trusted
        access.write_text(f"host all guarded all scram-sha-256\n{access.read_text()}")
        server.start()
        try:
            yield server
        finally:
            server.stop()


@pytest.fixture(scope="session")
def postgres():
    with running_postgres() as server:
        yield server


@pytest.fixture(scope="session")
def through_pgbouncer(postgres):
    """Turns a database's URL into one that goes through a pooler in transaction mode."""
    if not (program := shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")):
        missing("pgbouncer is not installed")
    port = _free_port()
    with tempfile.TemporaryDirectory() as folder:
        settings = Path(folder) / "pgbouncer.ini"
        settings.write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port} user=bot\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\nserver_round_robin = 1\n"
            "log_connections = 0\nlog_disconnections = 0\n"
        )
        Path(folder).chmod(0o755)
        as_owner = ["-u", "postgres"] if os.geteuid() == 0 else []
        with subprocess.Popen([program, "-q", *as_owner, settings]) as pooler:
            try:
                eventually(lambda: _is_listening(port))
                yield lambda url: url.replace(f":{postgres.port}/", f":{port}/")
            finally:
                pooler.kill()


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/orders.db"
    return request.getfixturevalue("postgres").new_database()
