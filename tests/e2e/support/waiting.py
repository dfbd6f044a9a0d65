"""How long tests wait. The machine may be busy, so only earliness is judged strictly."""
import time

PATIENCE = 15.0  # seconds to wait for something that must happen
LATENESS = 1.5  # seconds by which a timer may be late


def wait_until(condition, what, timeout=PATIENCE):
    """Returns the first true value of condition()."""
    give_up = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < give_up, f"waited {timeout} s for {what}"
        time.sleep(0.005)
    return value
