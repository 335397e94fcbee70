"""The named functions, by group and in time too, against their definitions."""

import functools

import numpy as np

import upsweep as us
from fuzzing import definitions
from fuzzing.calls import LENGTHS, Call, Drawing
from fuzzing.memory import scattered
from fuzzing.operators import pick

KINDS = ["cumulative", "running", "recurrence", "pairs", "filling", *["rolling", "weighted"] * 2]
_ROOTS = {us.cumvar: us.cumstd, us.rolling_var: us.rolling_std}


class Named(Drawing):
    """It draws more groups, and from seed 100 on, rows that threads share."""

    def __init__(self, seed):
        longer = [33_000, 140_001, 530_003] if seed >= 100 else []
        most = 1_200_000 if longer else 20_000
        super().__init__(np.random.default_rng(seed), most=most, lengths=LENGTHS + longer)

    def cuts(self):
        options = super().cuts()
        return options if "by" in options or self.chance(0.5) else super().cuts()

    def capturing(self):
        """A plain function, whose numbers are arguments of its kernel."""
        zero, x = int(self.rng.integers(-2, 3)), self.values(["i4", "i8", *self.floats])
        options = self.flags("reverse", "exclusive", "skipna") | {"identity": zero}
        return Call(functools.partial(us.scan, lambda p, q: p + q - zero), [x], options)

    def call(self, kinds=KINDS):
        call = getattr(self, pick(self.rng, kinds))()
        call.options.pop("include_initial", None)
        if call.function in _ROOTS and self.chance():
            call = call._replace(function=_ROOTS[call.function])
        if {"by", "times"} <= call.options.keys() and self.chance(0.5):
            call.options["times"] = self._with_a_clock_for_each_group(**call.options)
        return call

    def _with_a_clock_for_each_group(self, by, times, **_):
        codes = np.unique(by, return_inverse=True)[1]
        return (times.astype("i8") + self.rng.integers(999, size=len(by))[codes]).astype(
            times.dtype
        )


def sampled(rng, shape, axis):
    """Indices into a result: any, and ones near the ends of rows and tiles."""
    if not np.prod(shape):
        return []
    count = 24 if shape[axis] > 10_000 else 96
    indices = rng.integers(shape, size=(count, len(shape)))
    edges = indices[::2, axis] // 1024 * 1024 + rng.integers(-3, 4, count // 2)
    indices[::2, axis] = edges % shape[axis]
    return list(dict.fromkeys(map(tuple, indices.tolist())))


def shape_of(call):
    shape, axis = list(np.broadcast_shapes(*(x.shape for x in call.arrays))), call.options["axis"]
    if call.options.get("valid"):
        shape[axis] = len(definitions.whole_windows(shape[axis], call.options))
    return tuple(shape)


def defined(call, index):
    """What the manual says that the call gives at an index."""
    options, arrays = dict(call.options), np.broadcast_arrays(*call.arrays)
    axis = options["axis"]
    row, place = (*index[:axis], slice(None), *index[axis + 1 :]), index[axis]
    if options.get("valid"):
        place = definitions.whole_windows(arrays[0].shape[axis], options)[place]
    if np.ndim(options.get("reset")) > 1:
        options["reset"] = options["reset"][row]
    if np.ndim(options.get("initial")):
        options["initial"] = options["initial"][index[:axis] + index[axis + 1 :]]
    rows = [x[row].astype(np.result_type(x, float)) for x in arrays]
    with np.errstate(all="ignore"):
        return definitions.output(call.function.__name__, rows, place, options)


def _is_beyond_floats(call):
    """The definitions are in floats, which neither wrap nor know an integer's bounds."""
    x, name = call.arrays[0], call.function.__name__
    if x.dtype.kind != "f" and name in ("cummax", "cummin"):
        return call.options.get("exclusive") or x.dtype.kind == "u"
    return x.dtype.kind == "u"


def check(seed, backend):
    drawing = Named(seed)
    call, rng = drawing.call(), drawing.rng
    if _is_beyond_floats(call):
        call.arrays[0] = call.arrays[0].astype("i1").astype("f4")
    what, results = f"seed {seed} on {backend}: {call}", []
    arrays = [scattered(x, rng) for x in call.arrays]
    for threads in (1, 3):
        us.set_num_threads(threads)
        results.append(call.function(*arrays, backend=backend, **call.options))
    result = results[0]
    np.testing.assert_array_equal(*results, err_msg=f"the threads matter for {what}")
    assert result.shape == shape_of(call), what
    for index in sampled(rng, result.shape, call.options["axis"]):
        call.require_alike(result[index], defined(call, index), f"at {index} of {what}")
