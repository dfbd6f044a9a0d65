"""Receipt stores for tests."""
import contextlib
import signal
import socket
import sqlite3
import subprocess

from .waiting import PATIENCE, wait_until

DURABLE = ["--appendonly", "yes", "--appendfsync", "always", "--maxmemory-policy", "noeviction"]


class Sqlite:
    def __init__(self, folder):
        self.path = folder / "receipts.db"
        self.url = f"sqlite:{self.path}"

    def contents(self):
        return b"".join(path.read_bytes() for path in self.path.parent.glob("receipts.db*"))

    def count(self):
        with contextlib.closing(sqlite3.connect(self.path)) as database:
            return database.execute("SELECT count(*) FROM receipts").fetchone()[0]

    @contextlib.contextmanager
    def stalled(self):
        with contextlib.closing(sqlite3.connect(self.path, isolation_level=None)) as database:
            database.execute("BEGIN IMMEDIATE")
            yield


class Redis(contextlib.AbstractContextManager):
    """Debian's redis-server, on a reserved Port."""

    def __init__(self, folder, port, settings=DURABLE, password=None):
        self.folder, self.address = folder / "redis", port.address
        self.url = f"redis://{self.address}"
        self._port = int(self.address.rpartition(":")[2])
        self._settings = [*settings, *(["--requirepass", password] if password else [])]
        self.folder.mkdir()
        self.start()

    def start(self):
        self._process = subprocess.Popen(
            ["redis-server", "--bind", "127.0.0.1", "--port", str(self._port), "--save", "", *self._settings],
            cwd=self.folder, stdout=subprocess.DEVNULL)
        wait_until(lambda: self.command("PING").startswith((b"+PONG", b"-NOAUTH")), "Redis to start")

    def command(self, line):
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self._port), PATIENCE) as connection:
            connection.sendall(line.encode() + b"\r\n")
            return connection.recv(1 << 16)
        return b""

    def contents(self):
        return b"".join(path.read_bytes() for path in self.folder.rglob("*") if path.is_file())

    def count(self):
        return self.command("KEYS curfew:receipt:*").count(b"curfew:receipt:")

    @contextlib.contextmanager
    def stalled(self):
        self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)

    def stop(self):
        self._process.kill()
        self._process.wait()

    def __exit__(self, *_):
        self.stop()
