"""curfew-lab, from the same folder as curfew."""
import contextlib
import json
import re
import subprocess

from .client import Client
from .process import BUILD, SANITIZER_REPORT
from .waiting import PATIENCE

LAB = BUILD / "curfew-lab"


def run_lab(*arguments, program=LAB, **options):
    """Runs a command that ends by itself."""
    result = subprocess.run([program, *map(str, arguments)], capture_output=True, text=True, errors="replace",
                            timeout=6 * PATIENCE, **options)
    assert not SANITIZER_REPORT.search(result.stderr), result.stderr
    return result


def lab_json(*arguments, **options):
    result = run_lab(*arguments, "--json", **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return json.loads(result.stdout)


class LabUpstream(contextlib.AbstractContextManager):
    """A running `curfew-lab upstream` on a free port. It must exit cleanly."""

    def __init__(self, *options):
        self.process = subprocess.Popen([LAB, "upstream", "--listen", "127.0.0.1:0", "--json", *map(str, options)],
                                        stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        greeting = self.process.stderr.readline()
        assert "ready on" in greeting, greeting + self.process.communicate(timeout=PATIENCE)[1]
        self.address = re.search(r"ready on (\S+)", greeting)[1]
        self.url = f"http://{self.address}"

    def request(self, *request, **options):
        with Client(self.address) as client:
            return client.request(*request, **options)

    def get(self, target="/", headers=()):
        return self.request("GET", target, headers)

    def stats(self):
        return self.get("/.lab/stats").json()

    def stop(self):
        """Returns its closing report."""
        self.process.terminate()
        report, errors = self.process.communicate(timeout=PATIENCE)
        assert (self.process.returncode, errors) == (0, "")
        return json.loads(report)

    def __exit__(self, *_):
        try:
            if self.process.returncode is None:
                self.stop()
        finally:
            self.process.kill()
