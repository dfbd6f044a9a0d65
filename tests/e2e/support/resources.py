"""What a process uses, caps on that, and the builds in which such figures mean something."""
import contextlib
import ctypes
import os
import re
import subprocess
import time
from pathlib import Path

import pytest

from .client import Client
from .process import BUILD

PROGRAM = (BUILD / "curfew").read_bytes()
SANITIZED = b"__asan_init" in PROGRAM or b"__tsan_init" in PROGRAM
RELEASE = not SANITIZED and "CMAKE_BUILD_TYPE:STRING=Release" in (BUILD / "CMakeCache.txt").read_text()
needs_real_figures = pytest.mark.skipif(SANITIZED, reason="a sanitizer's own memory and time would be measured")

# Sanitizers reserve terabytes of address space.
CAPPED = ["prlimit", "--cpu=60", *([] if SANITIZED else [f"--data={192 << 20}"])]


def cpu_seconds(proxy):
    clock = ctypes.c_int()
    assert ctypes.CDLL(None).clock_getcpuclockid(proxy.process.pid, ctypes.byref(clock)) == 0
    return time.clock_gettime(clock.value)


def peak_bytes(proxy):
    return int(re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{proxy.process.pid}/status").read_text())[1]) << 10


def descriptors(proxy):
    return len(os.listdir(f"/proc/{proxy.process.pid}/fd"))


def assert_resting(proxy):
    before = cpu_seconds(proxy)
    time.sleep(0.3)
    assert cpu_seconds(proxy) - before < 0.05


class LabUpstream(contextlib.AbstractContextManager):
    """`curfew-lab upstream`, for more requests than a scripted one can take. A request's query says what it does."""

    def __init__(self, listen="127.0.0.1:0", wrapper=()):
        self.process = subprocess.Popen([*wrapper, BUILD / "curfew-lab", "upstream", "--listen", listen],
                                        stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
        greeting = self.process.stderr.readline()
        assert "ready on " in greeting
        self.address = greeting.split()[-1]
        self.url = f"http://{self.address}"

    def report(self):
        with Client(self.address) as client:
            return client.get("/.lab/stats").json()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __exit__(self, *_):
        self.kill()
        self.process.stderr.close()
