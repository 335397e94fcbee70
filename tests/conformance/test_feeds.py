"""Streams of named functions, by group and in time."""

import itertools
import pickle
import threading
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import INTERVALS, close, equal, same, tolerance

import upsweep as us

LENGTH = 120
CUTS = st.lists(st.integers(0, LENGTH), max_size=5).map(sorted)
CALLS = [
    (us.cumsum, {"exclusive": True, "initial": 3.0, "skipna": True}),
    (us.cumprod, {"exclusive": True, "skipna": True}),
    (us.logcumsumexp, {"initial": 1.0, "skipna": True}),
    (us.cummax, {"skipna": True}),
    (us.cumargmin, {"skipna": True}),
    (us.cummean, {"skipna": True}),
    (us.cumstd, {"ddof": 0, "skipna": True}),
    (us.ffill, {}),
    (us.ffill, {"limit": 1}),
    (us.ewma, {"span": 5, "min_periods": 3}),
    (us.ewma, {"halflife": "4s", "adjust": False, "ignore_na": True}),
    (us.ewmvar, {"halflife": "4s"}),
    (us.rolling_sum, {"window": 3}),
    (us.rolling_max, {"window": 4, "closed": "left", "min_periods": 1}),
    (us.rolling_mean, {"window": "9s"}),
    (us.rolling_std, {"window": "9s", "closed": "neither"}),
    (us.rolling_argmax, {"window": "9s", "closed": "both"}),
]


def feed(real=np.float64):
    """Some of its labels first appear late, and some of its times are equal."""
    rng = np.random.default_rng(3)
    x = real(rng.normal(1, 0.2, (LENGTH, 2)))
    x[rng.random(x.shape) < 0.25] = np.nan
    by = np.array(list("abcdef"))[rng.integers(0, 2 + np.arange(LENGTH) // 25)]
    times = rng.integers(0, 3, LENGTH).cumsum().astype("M8[s]")
    return x, {"by": by, "times": times, "reset": rng.random(LENGTH) < 0.05}


def compare(function, options, x, vectors, cuts, rtol=1e-11):
    if not any(isinstance(options.get(name), str) for name in ("window", "halflife")):
        vectors = {name: v for name, v in vectors.items() if name != "times"}
    stream, results = us.Stream(function, 0, **options), []
    for a, b in itertools.pairwise([0, *cuts, LENGTH]):
        results.append(stream.push(x[a:b], **{name: v[a:b] for name, v in vectors.items()}))
        stream = pickle.loads(pickle.dumps(stream))
    whole = function(x, axis=0, **options, **vectors)
    assert results[-1].dtype == whole.dtype
    close(np.concatenate(results), whole, rtol, rtol)


@pytest.mark.parametrize(("function", "options"), CALLS)
@settings(max_examples=10)
@given(CUTS, st.sets(st.sampled_from(["by", "reset"])))
def test_chunks_give_what_one_call_does(function, options, cuts, chosen):
    x, vectors = feed()
    compare(function, options, x, {name: vectors[name] for name in ("times", *chosen)}, cuts)


@pytest.mark.parametrize(("function", "options"), [CALLS[0], CALLS[10], CALLS[14]])
def test_on_every_back_end(backend, real, function, options):
    (x, vectors), rtol = feed(real), tolerance(real, 1e-11, 1e-5)
    compare(function, options | {"backend": backend}, x, vectors, [1, 50], rtol)


def test_an_operator_by_group(backend):
    by, starts = feed()[1]["by"], np.zeros(LENGTH, np.int32)
    for label in set(by):
        starts[by == label] = np.arange(np.sum(by == label))
    stream = us.Stream(INTERVALS, backend=backend)
    for part in np.split(np.arange(LENGTH), [1, 30, 31]):
        first, last = stream.push((starts[part], starts[part] + 1), by=by[part])
        equal([first, last], [starts[part] * 0, starts[part] + 1])
    assert stream.state == {label: (0, np.sum(by == label)) for label in set(by)}


def test_whole_windows_and_the_extra_output():
    windows = us.Stream(us.rolling_sum, window=3, valid=True)
    found = [windows.push(x) for x in np.split(pd.Series([1, 2, 4, 8, 16]).to_numpy(), [1, 4])]
    same(np.concatenate(found), np.array([7, 14, 28]))
    assert windows.push(pd.Series([32], ["z"])).to_dict() == {"z": 56}
    totals = us.Stream(us.cumsum, include_initial=True)
    assert [totals.push(x).tolist() for x in ([1, 2], [4])] == [[0, 1, 3], [7]]


def test_a_lone_number():
    means, start = us.Stream(us.rolling_mean, window="1min"), datetime(2024, 1, 1, tzinfo=UTC)
    assert means.push(2, by=("x", 1), times=start) == 2
    assert means.push(9.0, by=("x", 2), times=start) == 9
    found = means.push(np.float64(4), by=("x", 1), times=np.datetime64("2024-01-01T00:00:59"))
    assert (found, np.ndim(found)) == (3, 0)
    same(us.Stream(np.add).push(2, by="x"), np.array([2]))


def test_labels_and_times_may_change_their_container_and_unit():
    stream = us.Stream(us.ewma, halflife="1s", adjust=False)
    stream.push([0, 8], by=np.array(["a", None]), times=np.array([0, 0], "M8[D]"))
    stream.push([4], by=pd.Series(["a"], dtype="category"), times=np.array([1000], "M8[ms]"))
    later = pd.to_datetime([2, 2], unit="s", utc=True).tz_convert("Asia/Tokyo")
    equal(stream.push([0, 0], by=pl.Series([None, "a"]), times=later), [2, 1])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_name_their_keys_and_may_swap_their_columns(frame):
    stream = us.Stream(us.rolling_sum, window=10)
    stream.push(
        frame({"k": ["a", "b"], "t": [0, 1], "A": [1, 2], "B": [10, 20]}), by="k", times="t"
    )
    found = stream.push(frame({"B": [40], "t": [5], "A": [4], "k": ["b"]}), by="k", times="t")
    assert (list(found.columns), found.to_numpy().tolist()) == (["B", "A"], [[60, 6]])


@pytest.mark.parametrize("by", [None, [0, 1, 0, 1, 0, 1, 0, 1]])
@pytest.mark.parametrize(
    ("function", "options"),
    [(us.ffill, {}), (us.cummax, {}), (us.rolling_sum, {"window": 2, "min_periods": 1})],
)
def test_gaps_in_integers_come_and_go(function, options, by):
    x = pl.Series([None, None, 2**60 + 1, 3, None, None, 5, None], dtype=pl.Int64)
    stream = us.Stream(function, **options)
    found = [stream.push(x[i : i + 2], by=by and by[i : i + 2]) for i in range(0, 8, 2)]
    assert pl.concat(found).to_list() == function(x, by=by, **options).to_list()


@pytest.mark.parametrize(("function", "options"), [CALLS[6], CALLS[10], CALLS[12], CALLS[14]])
def test_its_memory_does_not_grow(function, options):
    stream, sizes = us.Stream(function, **options), []
    for start in range(0, 20_000, 1000):
        rows = np.arange(start, start + 1000)
        in_time = any(isinstance(value, str) for value in options.values())
        stream.push(rows * 1.0, by=rows % 5, times=rows.astype("M8[s]") if in_time else None)
        sizes.append(len(pickle.dumps(stream)))
    assert max(sizes) == sizes[0] < 2000


@pytest.mark.parametrize("options", [{"window": "5s"}, {"halflife": "5s"}])
@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"times": np.array([9, 5], "M8[s]")}, "decreases at position 3, .* position 0,"),
        ({"times": np.array([9, "NaT"], "M8[s]")}, "missing at position 3"),
        ({"times": [9, 10]}, "does not go with the earlier times"),
        ({"times": None}, "pass times with every chunk"),
        ({"by": None}, "pass by with every chunk"),
        ({"by": ["new"]}, "by has shape"),
        ({"reset": [True] * 3}, "reset has shape"),
        ({"chunk": np.ones((2, 2))}, "axis"),
        ({"chunk": ["a", "b"]}, "dtype"),
    ],
)
def test_a_refused_chunk_changes_nothing(options, changed, message):
    stream = us.Stream(us.rolling_mean if "window" in options else us.ewma, **options)
    stream.push([1, 2], by=["a", "b"], times=np.array([6, 7], "M8[s]"))
    before, good = pickle.dumps(stream), {"chunk": [3, 4], "by": ["new", "a"]}
    with pytest.raises((TypeError, ValueError), match=message):
        stream.push(**good | {"times": np.array([9, 9], "M8[s]")} | changed)
    assert pickle.dumps(stream) == before


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (us.rolling_mean, {"window": 3, "center": True}, "look ahead, as center"),
        (us.cumsum, {"reverse": True}, "look ahead, as reverse"),
        (us.rolling_mean, {"window": "1 month"}, "months"),
        (us.rolling_mean, {}, "window"),
        (us.rolling_mean, {"window": 3, "exclusive": True}, "exclusive"),
        (us.ewma, {"spam": 3}, "did you mean 'span'"),
        (us.ewma, {"span": 0}, "span must be"),
        (us.cumsum, {"by": [1]}, "pass it to push"),
        (us.rolling_cov, {"window": 3}, "function of one array"),
        (np.add, {"window": 3}, "unexpected keyword"),
    ],
)
def test_bad_options_are_refused_at_once(function, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        us.Stream(function, **options)


def test_an_operator_takes_no_times_and_no_late_groups():
    stream = us.Stream(np.add)
    with pytest.raises(TypeError, match="times goes only"):
        stream.push([1], times=[0])
    stream.push([1])
    with pytest.raises(ValueError, match="pass by with every chunk"):
        stream.push([1], by=[0])
    equal(stream.push([1]), [2])


def test_the_state_is_shared_with_nobody():
    chunk, stream = np.array([1.0, 2, 4]), us.Stream(us.rolling_sum, window=2)
    assert stream.push(chunk, by=[7, 8, 7], out=chunk) is chunk
    equal(chunk, [np.nan, np.nan, 5])
    chunk[:] = stream.state[7][:] = 99
    assert {label: x.tolist() for label, x in stream.state.items()} == {7: [1, 4], 8: [2]}


@pytest.mark.parametrize(("function", "options"), [CALLS[9], CALLS[12]])
def test_gradients_reach_earlier_chunks(function, options):
    torch, by = pytest.importorskip("torch"), np.arange(14) % 2

    def pushed(x):
        stream = us.Stream(function, **options)
        return torch.cat([stream.push(x[i : i + 5], by=by[i : i + 5]) for i in (0, 5, 10)])[4:]

    assert torch.autograd.gradcheck(pushed, torch.linspace(1, 2, 14).double().requires_grad_())


def test_threads_take_turns():
    stream = us.Stream(us.cumsum)

    def push():
        for _ in range(50):
            stream.push([1, 1, 2], by=["a", "b", "a"])

    threads = [threading.Thread(target=push) for _ in range(4)]
    for step in ("start", "join"):
        for thread in threads:
            getattr(thread, step)()
    assert stream.state == {"a": 600, "b": 200}


def test_feeds_saved_in_format_2_go_on():
    """Each was given the first 70 rows of its own feed. The file is never to be regenerated."""
    saved = pickle.loads((Path(__file__).parent / "feeds-format-2.pickle").read_bytes())
    assert len(saved) == 2 * len(CALLS)
    for name, options, x, vectors, stream in saved:
        later = stream.push(x[70:], **{key: v[70:] for key, v in vectors.items()})
        close(later, getattr(us, name)(x, axis=0, **options, **vectors)[70:], 1e-11, 1e-11)


def test_a_window_is_computed_in_the_dtype_of_out():
    stream, out = us.Stream(us.rolling_sum, window=2, min_periods=1), np.zeros(1)
    assert [stream.push(np.float16([60000]), out=out)[0] for _ in range(2)] == [60000, 120000]
    equal(us.rolling_argmax([1.5, 1.2], 2, out=np.zeros(2, int)), [-1, 0])


@pytest.mark.parametrize(
    "labels",
    [
        pl.Series(np.array([1, 2, 1], "M8[ns]")),
        pl.Series([{"a": 1}, {"a": 2}, {"a": 1}]),
        pl.Series([[1], [1, 2], [1]]),
        pl.Series([np.nan, 1.0, None]),
        pl.Series([np.nan, 1.0, None]).to_pandas(use_pyarrow_extension_array=True),
    ],
)
def test_labels_mean_what_they_do_in_one_call(labels):
    equal(us.cumsum([1, 1, 1], by=labels), [1, 1, 2])
    stream = us.Stream(us.cumsum)
    equal(np.r_[stream.push([1, 1], by=labels[:2]), stream.push([1], by=labels[2:])], [1, 1, 2])


def test_a_date_is_one_label_in_any_container():
    day, stream = pl.Series(np.array([3], "M8[D]")), us.Stream(us.cumsum)
    forms = day, day.to_pandas(), day.to_numpy(), day.to_list()
    assert [stream.push([1], by=form)[0] for form in forms] == [1, 2, 3, 4]


def test_initial_follows_its_columns():
    stream = us.Stream(us.cumsum, 0, initial=[1, 100])
    stream.push(pd.DataFrame({"a": [1], "b": [10]}), by=[1])
    equal(stream.push(pd.DataFrame({"b": [10], "a": [1]}), by=[2]), [[110, 2]])


def test_times_with_and_without_a_zone_do_not_mix():
    stream = us.Stream(us.rolling_sum, window="5min")
    stream.push(1, times=pd.Timestamp("2024-03-08 09:30", tz="Asia/Tokyo"))
    for times in (naive := pl.Series([datetime(2024, 3, 8, 9, 31)]), naive.to_arrow()):
        with pytest.raises(ValueError, match="only some have a zone"):
            stream.push([1], times=times)


def test_integer_times_are_exact_until_floats_come():
    sums, means = (
        us.Stream(us.rolling_sum, window=1.1),
        us.Stream(us.ewma, halflife=0.5, adjust=False),
    )
    assert [sums.push(1, times=17 * 10**14 + t) for t in (0, 1)] == [1, 2]
    close([means.push(x, times=t) for x, t in ((0, 0), (4, 1), (1, 1.5), (0, 2))], [0, 3, 2, 1])
