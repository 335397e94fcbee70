"""Random calls. Floats are small whole numbers, inf and NaN, so most results are exact."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import upsweep as us
from fuzzing import operators
from fuzzing.operators import pick

_INTEGERS = ["i1", "u1", "i2", ">i2", "i4", "u4", "i8", "u8"]
LENGTHS = [0, 1, 2, 3, 7, 8, 9, 17, 33, 127, 129, 160, 400, 1025, 1057, 2081, 4100, 9000]
_WIDTHS = [1, 2, 3, 5, 8, 9, 17, 40, 130]


class Call(NamedTuple):
    function: Callable
    arrays: list
    options: dict
    takes_out: bool = False
    rounds: bool = False

    def require_alike(self, result, wanted, what):
        """Equal values, or nearly equal if the call rounds."""
        assert np.shape(result) == np.shape(wanted), what
        if self.rounds and result.dtype.kind == "f":
            error = 4 * np.finfo(result.dtype).eps + 1e-10
            np.testing.assert_allclose(result, wanted, error, error, err_msg=what)
        else:
            np.testing.assert_array_equal(result, wanted, err_msg=what)

    def with_other_values(self):
        def rolled(value):
            return np.roll(value, 1) if isinstance(value, np.ndarray) else value

        options = {name: rolled(value) for name, value in self.options.items()}
        if "times" in options:
            options["times"] = np.repeat(self.options["times"], 2)[: len(options["times"])]
        return self._replace(arrays=list(map(rolled, self.arrays)), options=options)

    def __repr__(self):
        shapes = [(x.dtype, x.shape) for x in self.arrays]
        options = {name: np.shape(value) or value for name, value in self.options.items()}
        return f"{self.function} of {shapes} with {options}"


class Drawing:
    """The draws for one shape of about `most` items at most. Some methods give a kind of call."""

    def __init__(self, rng, narrow=False, most=400_000, lengths=LENGTHS):
        self.rng, self.floats = rng, ["f4", ">f4"] + ([] if narrow else ["f8"])
        length, others = pick(rng, lengths), [pick(rng, _WIDTHS) for _ in range(rng.integers(4))]
        while max(length, 1) * np.prod(others) > most:
            others.pop()
        self.axis = int(rng.integers(len(others) + 1))
        self.shape, self.others = (*others[: self.axis], length, *others[self.axis :]), others

    def chance(self, probability=0.3):
        return bool(self.rng.random() < probability)

    def values(self, dtypes, choices=range(-3, 5), shape=None):
        dtype, shape = np.dtype(pick(self.rng, dtypes)), shape or self.shape
        x = self.rng.choice(choices, shape).astype(dtype)
        if dtype.kind == "f" and self.chance():
            odd = self.rng.random(shape) < pick(self.rng, [1e-3, 0.05])
            x[odd] = pick(self.rng, [np.nan, np.inf, -np.inf])
        return x

    def cuts(self):
        rate, length = pick(self.rng, [0.002, 0.1]), self.shape[self.axis]
        options = {"axis": self.axis}
        if self.chance():
            options["reset"] = self.rng.random(pick(self.rng, [self.shape, length])) < rate
        if self.chance(0.15):
            options["segments"] = np.cumsum(self.rng.random(length) < rate)
        elif self.chance():
            count, step = pick(self.rng, [1, 3, 50, length + 1]), pick(self.rng, [1, -1, 2**40])
            labels = self.rng.integers(count, size=length) * step
            options["by"] = labels.astype(pick(self.rng, ["i8", "i8", "u1", ">i2", "f4", "U9"]))
        return options

    def in_time(self, name, span):
        """Times, some equal and some far apart, with a span of them under that name."""
        steps = self.rng.choice([0, 1, 2, 900], self.shape[self.axis], p=[0.3, 0.4, 0.29, 0.01])
        dtype = pick(self.rng, ["i8", "u4", "f8", ">f4", "M8[s]"])
        return {"times": steps.cumsum().astype(dtype), name: f"{span}s" if "M" in dtype else span}

    def extent(self, *flags):
        window = self._window()
        options = self.flags("reverse", *flags) | {"window": window}
        if self.chance():
            options["closed"] = pick(self.rng, ["left", "both", "neither"])
        if self.chance(0.6):
            options["min_periods"] = int(self.rng.integers(min(window, 3) + 1))
        options |= self.in_time("window", window) if self.chance() else {}
        is_ranged = options.keys() & {"by", "times", "closed", "reverse"}
        return self._quick(options) if is_ranged else options

    def _quick(self, options):
        """With resets for each row, some such windows run a row at a time: too slow if large."""
        if options.get("closed") not in ("left", "neither") and not options.get("center"):
            return options
        is_large = np.prod(self.others) > 9 or np.prod(self.shape) > 4000
        if is_large and np.ndim(reset := options.get("reset")) > 1:
            return options | {"reset": np.moveaxis(reset, self.axis, -1)[(0,) * len(self.others)]}
        return options

    def flags(self, *names):
        return self.cuts() | {name: True for name in names if self.chance()}

    def cumulative(self):
        function = pick(self.rng, [us.cumsum, us.cumsum, us.cumprod, us.cummax, us.cummin])
        choices = [-1, 1, 1] if function is us.cumprod else range(-3, 5)
        x = self.values([*_INTEGERS, "?", *self.floats * 3], choices)
        options = self.flags("reverse", "exclusive", "skipna")
        if options.keys() <= {"axis", "reverse", "skipna"} and self.chance():
            options["include_initial"] = True
        if self.chance():
            options["initial"] = self.rng.integers(2, size=self.others)
        return Call(function, [x], options, takes_out=True)

    def running(self):
        function = pick(
            self.rng, [us.cumargmax, us.cumargmin, us.cummean, us.cumvar, us.logcumsumexp]
        )
        return Call(
            function, [self.values(self.floats)], self.flags("reverse", "skipna"), rounds=True
        )

    def recurrence(self):
        dtypes = [pick(self.rng, ["i4", "i8", *self.floats])]
        broadcast = tuple(1 if self.chance() else size for size in self.shape)
        a = self.rng.choice([-1, 1, 1, 1, 0], broadcast).astype(dtypes[0])
        b = self.rng.integers(-3, 5, self.shape).astype(dtypes[0])
        options = self.flags("reverse") | ({"initial": 3} if self.chance() else {})
        return Call(us.linear_recurrence, [a, b], options, takes_out=True)

    def _window(self):
        length = self.shape[self.axis]
        beside_the_row = (
            self.rng.integers(1, 2 * length + 3),
            max(length + self.rng.integers(-2, 3), 1),
        )
        return int(pick(self.rng, [1, 2, 3, 6, 7, 20, 100, 700, 5000, *beside_the_row * 2]))

    def rolling(self):
        name = pick(self.rng, ["sum", "mean", "min", "max", "var", "argmax", "argmin"])
        options = self.extent("center")
        is_empty = (options["window"], options.get("closed")) == (1, "neither")
        if not (options.keys() & {"reset", "segments", "by", "times"} or is_empty):
            options["valid"] = self.chance()
        x = self.values(["i2", "i4", *self.floats * 2])
        return Call(
            getattr(us, f"rolling_{name}"),
            [x],
            options,
            x.dtype.kind == "f",
            name in ("mean", "var"),
        )

    def pairs(self):
        function, dtypes = (
            pick(self.rng, [us.rolling_cov, us.rolling_corr]),
            [pick(self.rng, self.floats)],
        )
        arrays = [self.values(dtypes), self.values(dtypes)]
        return Call(function, arrays, self.extent("center"), takes_out=True, rounds=True)

    def weighted(self):
        options = self.flags("ignore_na") | {"adjust": self.chance(0.5)}
        options["min_periods"] = pick(self.rng, [0, 0, 3])
        rate = pick(self.rng, [{"com": 1}, {"span": 20}, None])
        options |= rate or self.in_time("halflife", 300)
        function = pick(self.rng, [us.ewma, us.ewmvar, us.ewmstd])
        if function is not us.ewma:
            options["bias"] = self.chance()
        return Call(function, [self.values(self.floats)], options, rounds=True)

    def filling(self):
        x = self.values(self.floats, [np.nan, np.nan, np.nan, 1, 2, 3])
        options = self.flags("reverse") | {"limit": pick(self.rng, [None, 1, 4])}
        return Call(us.ffill, [x], self._quick(options))

    def users(self):
        x, op = self.values(_INTEGERS, range(-99, 100)), operators.associative(self.rng)
        if self.chance():
            return Call(functools.partial(us.rolling, op), [x], self.extent())
        return Call(functools.partial(us.scan, op), [x], self.flags("reverse", "exclusive"))

    def complex(self):
        dtype = pick(self.rng, self.floats).replace("f8", "c16").replace("f4", "c8")
        x = self.rng.choice([1, -1, 1j, -1j], self.shape).astype(dtype)
        if self.chance():
            return Call(us.rolling_sum, [x], self.extent("center"), True)
        function = pick(self.rng, [us.cumsum, us.cumprod])
        return Call(function, [x], self.flags("reverse", "exclusive"), takes_out=True)

    def vectors(self):
        """Items of a few scalars, each of which is combined with its like."""
        x = self.values([*_INTEGERS, *self.floats], shape=(*self.shape, self.rng.integers(2, 6)))
        scan = functools.partial(us.scan, pick(self.rng, [np.maximum, lambda p, q: p + q]))
        options = self.flags("reverse", "exclusive") | {"item_ndim": 1, "identity": 0}
        return Call(scan, [x], options, takes_out=True)

    def in_order(self):
        x, step = self.values(_INTEGERS, range(-99, 100)), operators.function(self.rng, 2)
        return Call(
            functools.partial(us.reductions, lambda *xs: step(xs)), [x], self.flags("reverse")
        )


def random_call(rng, narrow, long):
    drawing = Drawing(rng, narrow, 400_000 if long else 20_000)
    kinds = "cumulative cumulative running recurrence rolling rolling users users in_order"
    kinds += " complex vectors pairs weighted filling"
    return getattr(drawing, pick(rng, kinds.split()))()
