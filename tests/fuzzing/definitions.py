"""One output of a named function, from the manual's definition. Nothing here is the library's.

Each costs a pass over a row, so long rows are checked at a sample of places. Items may be complex:
an infinitesimal imaginary part then carries a derivative, and comparisons ignore it.
"""

import numpy as np


def run_of(place, length, options):
    """The places that are scanned with this one, in scan order, and whether they come first."""
    places = np.arange(length)
    if "by" in options:
        places = places[options["by"] == options["by"][place]]
    places = places[:: -1 if options.get("reverse") else 1]
    starts = options["reset"][places] if "reset" in options else np.zeros(len(places), bool)
    if "segments" in options:
        labels = options["segments"][places]
        starts = starts | np.append(False, labels[1:] != labels[:-1])
    numbers = starts.cumsum()
    own = numbers[places == place][0]
    return places[numbers == own], own == 0


def _in_seconds(options, name):
    times, span = options["times"], options[name]
    return times.astype("i8"), int(span[:-1]) if isinstance(span, str) else span


def _reach(options):
    """How far a window goes back and ahead, and whether it holds each of those ends."""
    if "times" in options:
        window = _in_seconds(options, "window")[1]
        ahead = window / 2 * options.get("center", False)
    else:
        window = options["window"]
        ahead = (window - 1) // 2 * options.get("center", False)
    closed = options.get("closed", "right")
    return window - ahead, ahead, closed in ("left", "both"), closed in ("right", "both")


def whole_windows(length, options):
    """The places that `valid` keeps."""
    back, ahead, has_far, has_near = _reach(options)
    before, after = back - (not has_far), ahead - (not has_near)
    places = np.arange(before, length - max(after, 0))
    return (length - 1 - places)[::-1] if options.get("reverse") else places


def _window_of(place, run, options):
    behind = np.flatnonzero(run == place) - np.arange(len(run))
    is_seen = (behind >= 0) | options.get("center", False)
    if "times" in options:
        times = _in_seconds(options, "window")[0]
        behind = (times[place] - times[run]) * (-1 if options.get("reverse") else 1)
    back, ahead, has_far, has_near = _reach(options)
    is_seen &= behind <= back if has_far else behind < back
    return run[is_seen & (-behind <= ahead if has_near else -behind < ahead)]


def _latest(sign, x):
    """The position of the last of the extremes."""
    return len(x) - 1 - np.argmax(sign * x.real[::-1].astype(float))


def _covariance(x, y, ddof=1):
    if len(x) <= ddof:
        return np.nan
    return ((x - x.mean()) * (y - y.mean())).sum() / (len(x) - ddof)


def _correlation(x, y):
    if not len(x) or np.ptp(x.real) == 0 or np.ptp(y.real) == 0:
        return np.nan
    return _covariance(x, y) / np.sqrt(_covariance(x, x) * _covariance(y, y))


def _log_sum_exp(x):
    top = x.real.max(initial=-np.inf)
    return top + np.log(np.exp(x - top).sum()) if np.isfinite(top) else top


def _extreme(sign, x):
    if len(x):
        return x[_latest(sign, x)]
    return np.nan


_STATISTICS = {
    "sum": np.sum,
    "prod": np.prod,
    "logsumexp": _log_sum_exp,
    "mean": lambda x: x.sum() / np.float64(len(x)),
    "var": lambda x: _covariance(x, x),
    "std": lambda x: np.sqrt(_covariance(x, x)),
    "max": lambda x: _extreme(1, x),
    "min": lambda x: _extreme(-1, x),
    "cov": _covariance,
    "corr": _correlation,
}


def _of_places(statistic, rows, places):
    if statistic.startswith("arg"):
        sign = 1 if statistic == "argmax" else -1
        return places[_latest(sign, rows[0][places])] if len(places) else -1
    return _STATISTICS[statistic](*(x[places] for x in rows))


def _known(rows, places):
    return places[~np.any([np.isnan(x[places]) for x in rows], 0)]


def _rolled(statistic, rows, places, options):
    places = _known(rows, places)
    if len(places) < options.get("min_periods", 1 if "times" in options else options["window"]):
        places = places[:0]
        if statistic == "sum":
            return np.nan
    return _of_places(statistic, rows, places)


def _accumulated(statistic, x, places, initial, options):
    places = places[:-1] if options.get("exclusive") else places
    is_bare = not len(places) and initial is None and not options.get("skipna")
    places = _known([x], places) if options.get("skipna") else places
    if is_bare and statistic in ("max", "min"):
        return -np.inf if statistic == "max" else np.inf
    if initial is not None:
        return _STATISTICS[statistic](np.append(initial, x[places]))
    return _of_places(statistic, [x], places)


def _recurred(a, b, initial):
    """Each term, times all the factors after it."""
    terms = np.append(0 if initial is None else initial, b)
    return (terms * np.append(np.cumprod(a[::-1])[::-1], 1)).sum()


def _filled(x, limit):
    known = x[-1 - (limit or len(x)) :]
    known = known[~np.isnan(known)]
    return known[-1] if len(known) else np.nan


def _weights(is_value, places, options):
    """The weight of each value, as it stands at the last of them."""
    if "times" in options:
        times, halflife = _in_seconds(options, "halflife")
        waits = np.diff(times[places], prepend=times[places[0]])
        fade, alpha = 0.5 ** (1 / halflife), None
    else:
        alpha = 1 / (options["com"] + 1) if "com" in options else 2 / (options["span"] + 1)
        waits, fade = np.ones(len(places)), 1 - alpha
    clock = np.cumsum(waits * is_value if options.get("ignore_na") else waits)[is_value]
    if options["adjust"]:
        return fade ** (clock[-1] - clock)
    kept = fade ** np.diff(clock)
    kept = kept if alpha is None else kept / (kept + alpha)
    return np.append(1, 1 - kept) * np.append(np.cumprod(kept[::-1])[::-1], 1)


def _smoothed(name, x, places, options):
    is_value = np.isfinite(x[places])
    if is_value.sum() < max(options["min_periods"], 1):
        return np.nan
    x, weights = x[places][is_value], _weights(is_value, places, options)
    weights = weights / weights.sum()
    if "times" in options and weights[:-1].sum() < 2.0**-800:  # that long a silence leaves none
        weights[:-1] = 0
    if name == "ewma":
        return weights @ x
    x = x - x[np.argmax(weights)]
    variance = weights @ (x - weights @ x) ** 2
    if not options["bias"]:
        variance = variance / (2 * weights[1:] @ weights.cumsum()[:-1])
    return np.sqrt(variance) if name == "ewmstd" else variance


def output(name, rows, place, options):
    """`rows` has one row of each input, and `options` has that row's `reset` and `initial`."""
    run, is_first = run_of(place, len(rows[0]), options)
    if name.startswith("rolling_"):
        return _rolled(name[8:], rows, _window_of(place, run, options), options)
    places = run[: np.flatnonzero(run == place)[0] + 1]
    initial = options.get("initial") if is_first else None
    if name == "linear_recurrence":
        return _recurred(rows[0][places], rows[1][places], initial)
    if name == "ffill":
        return _filled(rows[0][places], options["limit"])
    if name.startswith("ewm"):
        return _smoothed(name, rows[0], places, options)
    return _accumulated(name.replace("cum", ""), rows[0], places, initial, options)
