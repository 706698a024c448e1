"""A real PostgreSQL server on the loopback address, owned by the test session."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import psycopg
import pytest

PASSWORD = "s3cret-of-the-team"


def programs():
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl")) or [shutil.which("pg_ctl")]
    if not found[-1]:
        pytest.skip("PostgreSQL's server is not installed")
    return Path(found[-1]).parent


class Server:
    def __init__(self):
        self.bin = programs()
        # PostgreSQL refuses to run as root, and pytest's own folders are private to their user.
        self.user = "nobody" if os.geteuid() == 0 else None
        self.folder = Path(tempfile.mkdtemp(prefix="ace-postgres-"))
        (self.folder / "password").write_text(PASSWORD)
        self.own(self.folder)
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        self.run("initdb", "-U", "ace", "--pwfile=password", "-A", "password", "-N", "-E", "UTF8")
        with (self.folder / "data" / "postgresql.conf").open("a") as settings:
            settings.write(f"port={self.port}\nlisten_addresses='127.0.0.1'\n")
            settings.write("unix_socket_directories=''\nshared_buffers=16MB\n")
            # Tests crash the server but never the machine, so what it wrote need not be synced.
            settings.write("fsync=off\n")
        self.control("start")

    def own(self, path):
        if self.user:
            shutil.chown(path, self.user)

    def run(self, program, *args):
        argv = [self.bin / program, "-D", "data", *args]
        env = {"LC_ALL": "C", "PATH": os.environ["PATH"]}
        subprocess.run(
            argv, cwd=self.folder, user=self.user, env=env, check=True, capture_output=True
        )

    def control(self, verb):
        """`immediate` is a crash: the next start has to recover from the log."""
        self.run("pg_ctl", verb, "-w", "-t", "200", "-m", "immediate", "-l", "log")

    def url(self, database):
        return f"postgresql://ace:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def sql(self, statement):
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def new_database(self, options=""):
        name = f"ledger_{secrets.token_hex(4)}"
        self.sql(f"CREATE DATABASE {name} {options}")
        return self.url(name)

    def remove(self):
        self.control("stop")
        shutil.rmtree(self.folder)
