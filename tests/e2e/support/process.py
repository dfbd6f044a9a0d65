"""The real program, from the folder that $CURFEW_BUILD names."""
import copy
import json
import os
import re
import signal
import subprocess
from pathlib import Path

import yaml

from .client import Client
from .waiting import PATIENCE, wait_until

ROOT = Path(__file__).resolve().parents[3]
BUILD = ROOT / os.environ.get("CURFEW_BUILD", "build")
SANITIZER_REPORT = re.compile(r"(Address|Leak|Thread|UndefinedBehavior)Sanitizer|runtime error:")


def config_for(*servers, upstream=None, top=None, **route):
    """One route, "main", with a budget of 10s, to one upstream, "service".

    A server is anything with a `url`, or what the file would say. `upstream` and `top` add keys at those levels,
    and top["upstreams"] adds upstreams.
    """
    top = dict(top or {})
    service = {"servers": [getattr(server, "url", server) for server in servers], **(upstream or {})}
    return {
        "upstreams": {"service": service, **top.pop("upstreams", {})},
        "routes": [{"name": "main", "upstream": "service", "budget": "10s", **route}],
        **top,
    }


def run_curfew(*arguments, env=None, **options):
    """Runs a command that ends by itself."""
    result = subprocess.run([BUILD / "curfew", *arguments], capture_output=True, text=True, errors="replace",
                            timeout=PATIENCE, env={**os.environ, **(env or {})}, **options)
    assert not SANITIZER_REPORT.search(result.stderr), result.stderr
    return result


class Curfew:
    """A running proxy, with its files in `folder`.

    The configuration is a dict, or the text or bytes of a file. A dict gets one worker, an access log in
    `log_path`, and a free port for each listener that has no address; `addresses` lists them. Text and `arguments`
    (which replace `run FILE`) say ${LISTEN} for a free address. `wrapper` is a command that runs the program, such
    as prlimit. Other options go to Popen.
    """

    def __init__(self, folder, free_port, config=None, arguments=None, env=None, wrapper=(), **options):
        self.folder, self.config_path = folder, folder / "curfew.yaml"
        self.log_path, self._stderr_path = folder / "access.log", folder / "stderr"
        self._free_port, self._clients = free_port, []
        self._free_addresses = [free_port().address]
        self.addresses = self._free_addresses[:1]
        self.config, self._exit_was_judged = None, False
        if config is not None:
            self.write_config(config)
        arguments = [str(word).replace("${LISTEN}", self.address) for word in arguments or ["run", self.config_path]]
        env = {**os.environ, "LISTEN": self._free_addresses[0], **(env or {})}
        with open(self.log_path, "ab") as stdout, open(self._stderr_path, "ab") as stderr:
            self.process = subprocess.Popen([*wrapper, BUILD / "curfew", *arguments], env=env, stderr=stderr,
                                            **{"stdin": subprocess.DEVNULL, "stdout": stdout, **options})

    @property
    def address(self):
        return self.addresses[0]

    @property
    def url(self):
        return f"http://{self.address}"

    def write_config(self, config):
        """Also for a reload: listeners keep their ports, and `config` is the dict as it was written."""
        if isinstance(config, dict):
            self.config = {"workers": 1, "listen": [{}], **copy.deepcopy(config)}
            self._place_listeners()
            config = yaml.safe_dump(self.config, sort_keys=False)
        self.config_path.write_bytes(config.encode() if isinstance(config, str) else config)

    def _place_listeners(self):
        listeners = self.config["listen"]
        listeners = listeners if isinstance(listeners, list) else [listeners]
        while len(self._free_addresses) < len(listeners):
            self._free_addresses.append(self._free_port().address)
        self.addresses = [listener if isinstance(listener, str) else listener.setdefault("address", free)
                          for listener, free in zip(listeners, self._free_addresses)]

    def connect(self, listener=0, **options):
        """A Client that is closed when the test ends."""
        client = Client(self.addresses[listener], **options)
        self._clients.append(client)
        return client

    def request(self, *request, **options):
        """On a connection of its own. The arguments are those of request_bytes."""
        with Client(self.address) as client:
            return client.request(*request, **options)

    def get(self, target="/", headers=()):
        return self.request("GET", target, headers)

    def post(self, target="/", headers=(), body=b"data"):
        return self.request("POST", target, headers, body)

    def log(self, count=0):
        """Every line of the access log so far, once there are at least `count`."""
        wait_until(lambda: self.log_path.read_bytes().count(b"\n") >= count, f"{count} lines in the access log")
        return [json.loads(line) for line in self.log_path.read_bytes().split(b"\n")[:-1]]

    def log_line(self, **members):
        """Waits for the first line that has these members."""
        def matching():
            return [line for line in self.log() if members.items() <= line.items()]
        return wait_until(matching, f"a log line with {members}")[0]

    def stderr(self):
        return self._stderr_path.read_text(errors="replace")

    def wait_stderr(self, pattern, count=1):
        """Waits until a regular expression has matched that many times."""
        def seen():
            running = self.process.poll() is None
            found = len(re.findall(pattern, self.stderr())) >= count
            assert found or running, f"curfew exited with {self.process.returncode}:\n{self.stderr()}"
            return found
        wait_until(seen, f"{pattern!r} on stderr")

    def wait_ready(self):
        self.wait_stderr(r"\bready\b")

    def signal(self, number):
        self.process.send_signal(number)

    def resident_bytes(self):
        return int(Path(f"/proc/{self.process.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    def close_clients(self):
        for client in self._clients:
            client.close()

    def wait_exit(self):
        """Returns the exit status. A test that calls this takes over the judging of it."""
        self._exit_was_judged = True
        return self.process.wait(PATIENCE)

    def stop(self):
        """Drains, after which the access log is complete."""
        self.close_clients()
        self.signal(signal.SIGTERM)
        assert self.wait_exit() == 0, self.stderr()

    def finish(self):
        try:
            if not self._exit_was_judged:
                self.stop()
        finally:
            self.process.kill()
            self.process.wait()
            log = self.log_path.read_text(errors="replace")[-4000:] if self.log_path.is_file() else ""
            print(f"--- {self.folder}\n{self.stderr()}{log}")
        assert not SANITIZER_REPORT.search(self.stderr()), self.stderr()
