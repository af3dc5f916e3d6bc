"""Keeps the schema true to the reader, whose errors list the keys and names that it takes."""

import copy
import json
import re
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest

import steptime

SCHEMA = json.loads(subprocess.check_output([sys.executable, "-m", "steptime", "schema"]))
BASE = {"model": "gpt2", "cluster": {"preset": "dgx-h100", "nodes": 2}, "training": {"sequence_length": 64}}
# What some parts need before the reader gets to them.
CONTEXTS = {
    ("model", "layers"): {"model": {}},
    ("model", "model_type"): {"model": {}},
    ("cluster", "overrides"): {"cluster": BASE["cluster"] | {"overrides": [{"nodes": 0, "gpu": {"preset": "gh200"}}]}},
    ("cluster", "gpu"): {"cluster": BASE["cluster"] | {"gpu": {"preset": "h100-sxm"}}},
    ("parallel", "padding"): {"parallel": {"strategy": "fsdp"}},
    ("parallel", "context_exchange"): {"parallel": {"context": 2}},
    ("parallel", "expert_dispatch"): {"model": "mixtral-8x7b", "parallel": {"expert": 2}},
    ("training", "experts"): {"model": "mixtral-8x7b"},
    ("training", "routing"): {"model": "mixtral-8x7b"},
    ("training", "fp8_param_gather"): {"software": "megatron", "training": BASE["training"] | {"precision": "fp8"}},
    ("training", "lora"): {"training": BASE["training"] | {"lora": {"rank": 4}}},
}
FAULTS = {"pause": {"duration": "1 s"}}


def walk(node, path=(), context=None):
    """Yields every subschema, with its path and what the scenario needs to reach it."""
    node = SCHEMA["definitions"][node["$ref"].split("/")[-1]] if "$ref" in node else node
    context = CONTEXTS.get(path, context or {})
    if kind := node.get("properties", {}).get("kind", {}).get("const"):
        context = {"faults": [{"kind": kind} | FAULTS.get(kind, {})]}
    yield path, node, context
    for option in node.get("anyOf", []):
        yield from walk(option, path, context)
    for key, member in node.get("properties", {}).items():
        yield from walk(member, (*path, key), context)
    if "items" in node:
        yield from walk(node["items"], (*path, 0), context)


def accepted(path, value, context):
    """What the reader says it expected, when it finds `value` at `path`."""
    place = scenario = copy.deepcopy(BASE | context)
    for step, following in zip(path, path[1:], strict=False):
        if step != 0 and not isinstance(place.get(step), dict | list):
            place[step] = [{}] if following == 0 else {}
        place = place[step]
    place[path[-1]] = value
    with pytest.raises(steptime.InputError, match="Expected one of") as error:
        steptime.run(scenario)
    return set(re.search(r"Expected one of: (.*?)(\. |$)", str(error.value))[1].split(", "))


def test_keys_and_names_are_the_readers():
    jsonschema.Draft7Validator.check_schema(SCHEMA)
    for path, node, context in walk(SCHEMA):
        assert node.get("description") or "anyOf" in node, path
        if node.get("additionalProperties") is False:
            assert accepted((*path, "zzzz"), 1, context) == set(node["properties"]), path
        names = [name for name in node.get("enum", node.get("examples", [])) if isinstance(name, str)]
        if names and "pattern" not in node and path[-1] != "placement":
            assert accepted(path, "zzzz", context) == set(names), path
    kinds = {each["properties"]["kind"]["const"] for each in SCHEMA["properties"]["faults"]["items"]["anyOf"]}
    assert accepted(("faults", 0, "kind"), "zzzz", {}) == kinds


def test_examples_and_published_runs_are_valid():
    validator = jsonschema.Draft7Validator(SCHEMA)
    scenarios = [json.loads(file.read_text()) for file in Path("scenarios").glob("*.json")]
    scenarios += [json.loads(line)["scenario"] for line in Path("tests/data/training_runs.jsonl").open()]
    for scenario in scenarios:
        validator.validate(scenario)
    for bad in ({"parallel": {"stratgy": "ddp"}}, {"parallel": {"bucket_size": 25}}, {"job": {"deadline": "3 weeks"}}):
        assert not validator.is_valid(BASE | bad)
