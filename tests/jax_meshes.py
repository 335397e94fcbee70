"""The meshes and checks that the tests of JAX share."""

import re

import jax
import numpy as np
from jax.sharding import AxisType, NamedSharding
from support import close

AUTO, EXPLICIT = (AxisType.Auto,) * 2, (AxisType.Explicit,) * 2
MIXED = (AxisType.Explicit, AxisType.Auto)


def square(types):
    """A mesh of two devices along "i" and two along "j"."""
    return jax.make_mesh((2, 2), ("i", "j"), types, devices=jax.devices("cpu"))


def placed(x, mesh, *spec):
    return jax.device_put(x, NamedSharding(mesh, jax.P(*spec)))


def collectives(compiled):
    names = "all-gather|all-reduce|all-to-all|collective-[a-z]+|reduce-scatter"
    return set(re.findall(rf" ({names})(?:-start)?\(", compiled.as_text()))


def all_close(actual, expected):
    """Trees of float64 arrays."""
    jax.tree.map(lambda x, y: close(np.asarray(x), np.asarray(y), 1e-10, 1e-12), actual, expected)
