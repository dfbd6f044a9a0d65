"""A proxy's admin listener, and the signals that an operator sends."""
import json
import re
import signal

from .client import Client
from .waiting import wait_until

SAMPLE = re.compile(r"(\w+)(?:\{(.*)\})? (\S+)")
LABEL = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')
RELOAD_ENDED = r"reloaded,|reload failed"


def parse_sample(line):
    name, labels, value = SAMPLE.fullmatch(line).groups()
    return name, {key: json.loads(f'"{text}"') for key, text in LABEL.findall(labels or "")}, float(value)


class Admin:
    def __init__(self, address):
        self.address = address

    def request(self, *request):
        with Client(self.address) as client:
            return client.request(*request)

    def get(self, target):
        return self.request("GET", target)

    def status(self):
        return self.get("/status").json()

    def exposition(self):
        return self.get("/metrics").body.decode()

    def samples(self):
        """Each as (name, labels, value)."""
        return [parse_sample(line) for line in self.exposition().split("\n")[:-1] if not line.startswith("#")]

    def value(self, name, **labels):
        """The sum of the samples of curfew_NAME that have these labels, or None if there is none."""
        values = [value for each, its_labels, value in self.samples()
                  if each == f"curfew_{name}" and labels.items() <= its_labels.items()]
        return sum(values) if values else None

    def wait_value(self, expected, name, **labels):
        """A request is counted just after its response has left."""
        wait_until(lambda: self.value(name, **labels) == expected, f"{name} {labels} to be {expected}")


def reload(proxy, config=None):
    """Writes the configuration, if one is given, and returns whether the reload was accepted."""
    if config is not None:
        proxy.write_config(config)
    before = len(re.findall(RELOAD_ENDED, proxy.stderr()))
    proxy.signal(signal.SIGHUP)
    proxy.wait_stderr(RELOAD_ENDED, before + 1)
    return re.findall(RELOAD_ENDED, proxy.stderr())[-1] == "reloaded,"


def begin_drain(proxy, number=signal.SIGTERM):
    proxy.signal(number)
    proxy.wait_stderr("draining")


def refuses(address):
    try:
        Client(address).close()
    except (ConnectionRefusedError, FileNotFoundError):
        return True
    except ConnectionResetError:
        pass
    return False
