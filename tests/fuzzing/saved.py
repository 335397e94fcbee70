"""Saved jobs with changed content and a right checksum. Each is refused, or runs within bounds."""

import copy
import json
import random
from dataclasses import replace
from pathlib import Path

import numpy as np
from saved_jobs import CASES

from fuzzing.memory import guarded
from upsweep import _saved
from upsweep._run.host import HOST

STORED = json.loads((Path(__file__).parents[1] / "conformance/jobs-format-1.json").read_text())
_FIELDS = {
    "Job": {"reverse": True, "finals": 1, "windowed": True, "ranged": True, "axis": -2},
    "Program": {"exclusive": True, "seeded": True, "combine": None, "guard": None, "blank": None},
    "Slot": {"role": "label", "summed": [-1], "item": [1]},
    "Window": {"shrink": 2, "lead": 2, "size": 2**62},
    "Extent": {"back": 2**80, "lead": 1, "reverse": True, "open_back": True},
    "Saved": {"start": 2**62},
}


def run(text, arrays, backend=None):
    job, operands = _saved.applied(text, arrays, [(x.dtype, x.shape) for x in arrays])
    return HOST.run(replace(job, backend=backend), operands)


def _places_in(data):
    for key, member in data.items() if isinstance(data, dict) else enumerate(data):
        yield data, key
        if isinstance(member, list | dict):
            yield from _places_in(member)


def _change(part, rng):
    """Drops a value, sets a field, or puts in a value that is near, strange or from elsewhere."""
    places = list(_places_in(part)) or [([0], 0)]
    records = [
        (name, at[name]) for at, name in places if name in _FIELDS and type(at[name]) is dict
    ]
    parent, key = rng.choice(places)
    alike = [at[name] for at, name in places if type(at[name]) is type(parent[key])]
    if records and rng.random() < 0.3:
        name, record = rng.choice(records)
        record.update([copy.deepcopy(rng.choice(list(_FIELDS[name].items())))])
    elif rng.random() < 0.15:
        del parent[key]
    elif type(parent[key]) is int and rng.random() < 0.5:
        parent[key] += rng.choice([-2, -1, 1, 2])
    else:
        strange = [None, True, -1, 0, 2**70, 0.5, "", "%evil", [], {}]
        parent[key] = copy.deepcopy(rng.choice(rng.choice([strange, alike])))


def mutated(text, rng):
    content = json.loads(text)["content"]
    for _ in range(rng.choice([1, 1, 2, 3])):
        _change(rng.choice(content), rng)
    return _saved.sealed(json.dumps(content))


def check(seed, backend):
    """Goes on until a changed job runs."""
    rng, placing = random.Random(seed), np.random.default_rng(seed)
    name = rng.choice(list(CASES))
    arrays = [guarded(x, placing) for x in CASES[name].arrays]
    while True:
        try:
            text = mutated(STORED[name], rng)
            if _saved.loaded(text)[0] != _saved.loaded(STORED[name])[0] or rng.random() < 0.2:
                return run(text, arrays, backend)
        except (TypeError, ValueError) as error:
            if not str(error).startswith(("job ", "times ")):
                raise
