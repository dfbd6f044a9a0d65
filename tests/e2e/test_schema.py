"""The JSON Schema for editors."""
import json

import jsonschema
import pytest
import yaml

from support import ROOT, run_curfew

SCHEMA = (ROOT / "conf" / "curfew.schema.json").read_text()
VALIDATOR = jsonschema.Draft7Validator(json.loads(SCHEMA))
REFERENCE = (ROOT / "conf" / "reference.yaml").read_text()


def test_the_committed_schema_is_current():
    jsonschema.Draft7Validator.check_schema(json.loads(SCHEMA))
    assert run_curfew("schema").stdout == SCHEMA, "run: curfew schema > conf/curfew.schema.json"


@pytest.mark.parametrize("path", sorted((ROOT / "conf").glob("*.yaml")), ids=lambda path: path.name)
def test_every_example_is_valid(path):
    VALIDATOR.validate(yaml.safe_load(path.read_text()))


@pytest.mark.parametrize("old, new, is_valid", [
    ("workers:", "wrokers:", False), ("min_budget:", "min_bugdet:", False), ("try_timeout:", "trytimeout:", False),
    ("weight:", "wieght:", False), ("half_close: wait", "half_close: wiat", False), ("budget: 5s", "budget: 5", False),
    ("budget: 5s", "budget: 5 seconds", False), ("priority: low", "priority: lo", False), ("64KiB", "64K", False),
    ("attempts: 3", "attempts: 0", False), ("    servers: h2c://127.0.0.1:50051", "    margin: 1ms", False),
    ("defaults:\n", "defaults:\n  name: a\n", False), ("\nupstreams:", "\nx-upstreams:", False),
    ("budget: 5s", "budget: 1m30s", True), ("budget: 5s", "budget: 500 ms", True), ("64KiB", "4096", True),
    ("budget: 5s", "budget: ${BUDGET:-5s}", True), ("workers: auto", "workers: ${N:-2}", True),
    ("hedge: auto", "hedge: 50ms", True), ("idempotent: true", "idempotent: 'yes'", True),
    ("[10.0.0.0/8, 127.0.0.1]", "10.0.0.0/8\ntracing: none", True), ('"1"', "1", True),
])
def test_the_schema_and_the_program_agree(tmp_path, old, new, is_valid):
    assert old in REFERENCE
    path = tmp_path / "curfew.yaml"
    path.write_text(REFERENCE.replace(old, new))
    assert VALIDATOR.is_valid(yaml.safe_load(path.read_text())) == is_valid
    assert (run_curfew("check", path).returncode == 0) == is_valid
