"""Polars expressions, against Polars' own, in eager and lazy queries."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal, assert_series_equal
from support import is_older

import upsweep as us
from upsweep._containers import expressions

X, Y, SIZE = pl.col("x"), pl.col("y"), pl.col("size")
OURS_AND_THEIRS = {
    "cumsum": (lambda **k: us.cumsum(SIZE, **k), SIZE.cum_sum()),
    "nulls": (lambda **k: us.cummax(X, reverse=True, **k), X.cum_max(reverse=True)),
    "operator": (lambda **k: us.scan(lambda a, b: a + b, Y * 2, **k), (Y * 2).cum_sum()),
    "ewma": (lambda **k: us.ewma(Y, span=4, **k), Y.ewm_mean(span=4)),
    "ewmvar": (lambda **k: us.ewmvar(Y, com=2, bias=True, **k), Y.ewm_var(com=2, bias=True)),
    "counts": (lambda **k: us.rolling_mean(X, 3, **k), X.rolling_mean(3)),
    "time": (
        lambda **k: us.rolling_max(Y, "5m", times="time", **k),
        Y.rolling_max_by("time", "5m"),
    ),
    "pairs": (
        lambda **k: us.rolling_cov(Y, Y * Y, 4, **k),
        pl.rolling_cov(Y, Y * Y, window_size=4),
    ),
    "text": (lambda **k: us.ffill(pl.col("text"), limit=1, **k), pl.col("text").forward_fill(1)),
}


@pytest.fixture
def frame(rng):
    x, y = rng.normal(size=(2, 60))
    columns = {
        "time": np.datetime64("2024-01-01", "ms") + rng.integers(1, 4, 60).cumsum().astype("m8[m]"),
        "key": [["a", "b", None][i] for i in rng.integers(3, size=60)],
        "text": [["a", "b", None, None][i] for i in rng.integers(4, size=60)],
        "size": rng.integers(99, size=60, dtype="i2"),
    }
    return pl.DataFrame(
        columns | {"x": pl.Series(np.where(x > 1, np.nan, x)).fill_nan(None), "y": y}
    )


@pytest.mark.parametrize("name", OURS_AND_THEIRS)
def test_eager_lazy_and_over(frame, name, each_way_of_groups):
    ours, theirs = OURS_AND_THEIRS[name]
    grouped = [ours(by="key"), ours(by=pl.col("key")), ours(by=frame["key"]), ours().over("key")]
    grouped.append(pl.Expr.over(ours(), "key"))  # as within a larger expression
    for found, wanted in ((ours(), theirs), *((x, theirs.over("key")) for x in grouped)):
        assert isinstance(found, pl.Expr)
        expected, query = frame.select(wanted), frame.lazy().select(found)
        assert query.collect_schema() == expected.schema
        for result in (frame.select(found), query.collect(), query.collect(engine="streaming")):
            assert_frame_equal(result, expected)


@pytest.mark.parametrize(
    "by", [["key", "text"], ("key", pl.col("text")), [pl.col("key"), "text"], pl.col("key", "text")]
)
def test_several_keys_and_several_columns(frame, by):
    found = us.cumsum(pl.col("x", "size"), by=by)
    expected = pl.col("x", "size").cum_sum().over("key", "text")
    assert_frame_equal(frame.lazy().select(found).collect(), frame.select(expected))


def test_a_later_filter_or_slice_is_not_moved_before_the_scan(frame):
    def query(total):
        return frame.lazy().with_columns(total=total).filter(Y > 0).tail(9).collect()

    assert_frame_equal(query(us.cumsum(SIZE, by="key")), query(SIZE.cum_sum().over("key")))


def test_in_an_aggregation_and_on_no_rows(frame):
    def totals(table, total):
        return table.group_by("key", maintain_order=True).agg(total)

    for table in (frame, frame.head(1), frame.clear()):
        assert_frame_equal(totals(table, us.cumsum(SIZE)), totals(table, SIZE.cum_sum()))
        assert_frame_equal(
            table.select(us.cumsum(SIZE, by="key").sum()),
            table.select(SIZE.cum_sum().over("key").sum()),
        )


def test_bad_options_raise_at_the_call_and_bad_columns_in_the_query(frame):
    with pytest.raises(ValueError, match="months and years"):
        us.rolling_sum(X, "1mo", times="time")
    with pytest.raises(pl.exceptions.ColumnNotFoundError, match="colour"):
        frame.select(us.cumsum(X, by="colour"))
    with pytest.raises(ValueError, match="times decreases at position 1"):
        frame.reverse().lazy().select(us.rolling_sum(X, "5m", times="time")).collect()


def test_plain_vectors_beside_an_expression():
    ones, x, times = pl.DataFrame({"x": [1, 1, 1]}), pl.col("x"), np.array([0, 1, 2], "M8[s]")
    assert ones.select(us.rolling_sum(x, "2s", times=times))["x"].to_list() == [1, 2, 2]
    assert ones.select(us.cumsum(x, by=["a", "b", "a"]))["x"].to_list() == [1, 1, 2]
    with pytest.raises(ValueError, match="times has shape"):
        ones.select(us.rolling_sum(x, "2s", times=times[:1]))


def test_one_row_is_a_number_only_if_it_was_meant_as_one():
    frame = pl.DataFrame({"k": [1, 1, 2, 2], "x": [1, 2, 4, 8]})
    for x in (pl.col("x"), pl.nth(1)):
        with pytest.raises(ValueError, match=r"by has shape \(4,\)"):
            frame.select(us.cumsum(x.filter(x > 7), by="k"))
    if not is_older("polars", "2"):  # 1.35 panics on a literal
        assert frame.select(us.cumsum(pl.lit(1), by="k")).to_series().to_list() == [1, 2, 1, 2]
    scaled = us.linear_recurrence(pl.col("k").max(), pl.col("x"), by="k")
    assert frame.select(scaled).to_series().to_list() == [1, 4, 4, 16]


def test_an_expression_keeps_the_vectors_that_it_was_given():
    by, times, y = np.array([1, 2, 1, 2]), np.arange(4), np.array([1.0, 2, 3, 6])
    covariance = us.rolling_cov(pl.col("x"), y, 3, by=by, times=times)
    by[:], times[:], y[:] = 0, 0, 0
    found = pl.DataFrame({"x": [1.0, 2, 4, 8]}).select(covariance).to_series()
    assert found.to_list() == [None, None, 3, 12]


def test_segments_cannot_be_a_name():
    with pytest.raises(TypeError, match=r"segments cannot be a name; pass pl.col\('k'\)"):
        us.cumsum(pl.col("x"), segments="k")


@pytest.fixture(params=["one by one", "together"])
def each_way_of_groups(request, monkeypatch):
    if request.param == "together":
        monkeypatch.setattr(expressions.lists, "_FEW", 1)


@pytest.fixture
def scans(monkeypatch):
    """For each scan that a query makes, its length and what tells its groups."""
    found, member = [], expressions.member

    def noted(deferred, index, columns, **groups):
        found.append((len(columns[0]), *groups))
        return member(deferred, index, columns, **groups)

    for module in expressions, expressions.deferred, expressions.lists:
        monkeypatch.setattr(module, "member", noted)
    return found


@pytest.mark.skipif(is_older("polars", "2"), reason="an empty list explodes to a null")
def test_over_scans_many_groups_in_one_call(frame, scans):
    centred = Y - Y.mean()  # which differs from group to group
    ours, theirs = (x.over("size") for x in (us.cumsum(centred), centred.cum_sum()))
    assert_frame_equal(frame.select(ours), frame.select(theirs))
    assert scans == [(60, "reset")]


@pytest.mark.parametrize("keys", [["key"], [["key", pl.col("text")]], ["key", "text"]])
def test_over_of_columns_is_one_call_with_by(frame, scans, keys):
    for ours, theirs in (us.cumsum(Y), Y.cum_sum()), (us.ffill(X), X.forward_fill()):
        assert_frame_equal(frame.select(ours.over(*keys)), frame.select(theirs.over(*keys)))
    assert scans == [(60, "by")] * 2


@pytest.mark.parametrize(
    "key",
    [
        [np.nan, None, 0.0, -0.0],
        [{"a": np.nan}, {"a": None}, None, {"a": 1.0}],
        [[1], [], None, [None]],
        [True, False, None, True],
    ],
)
def test_over_groups_its_keys_as_polars_does(key):
    frame = pl.DataFrame({"x": range(8), "key": key * 2})
    ours, theirs = (x.over("key") for x in (us.cumsum(X), X.cum_sum()))
    assert_frame_equal(frame.select(ours), frame.select(theirs))


def test_over_with_options_or_a_computed_key(frame):
    for key, options in (SIZE % 3, {}), ("key", {"mapping_strategy": "join"}):
        ours, theirs = (x.over(key, **options) for x in (us.cumsum(Y), Y.cum_sum()))
        assert_frame_equal(frame.select(ours), frame.select(theirs))


def test_equal_calls_share_no_dtype_name_or_number():
    for column in pl.Series("x", [1.0, 2]), pl.Series("y", [1, 2], pl.Int8):
        x, frame = pl.col(column.name), column.to_frame()
        assert_frame_equal(frame.select(us.cumsum(x)), frame.select(x.cum_sum()))
    zeros = pl.DataFrame({"x": [-0.0]})
    found = [zeros.select(us.cumsum(X, initial=x)).item() for x in (0.0, -0.0)]
    assert np.signbit(found).tolist() == [False, True]
    us.rolling_sum(X, 2)
    with pytest.raises(TypeError, match="window"):
        us.rolling_sum(X, 2.0)


def test_a_query_takes_the_shortcut_of_a_series(frame, monkeypatch):
    def query():
        return frame.select(us.cumsum(Y), us.cumsum(X, by="size"), us.cumsum(SIZE).over("size"))

    expected = query()
    query()
    monkeypatch.setattr(expressions.deferred, "_on_series", None)
    assert_frame_equal(query(), expected)


def test_a_result_that_is_time_keeps_its_zone(frame):
    time = pl.col("time").dt.replace_time_zone("Asia/Tokyo").reverse()
    assert_frame_equal(frame.select(us.cummax(time)), frame.select(time.cum_max()))


@pytest.mark.parametrize(
    "call",
    [
        lambda x, y, k: us.cumsum(y, initial=5.0),
        lambda x, y, k: us.cumsum(x, reverse=True, exclusive=True, reset=k > 80),
        lambda x, y, k: us.cumsum(x, reverse=True),
        lambda x, y, k: us.cumargmax(y),
        lambda x, y, k: us.rolling_argmin(y, 3),
        lambda x, y, k: us.rolling_mean(x, 3, center=True, min_periods=1),
        lambda x, y, k: us.rolling_sum(y, 3, valid=True),
        lambda x, y, k: us.linear_recurrence(0.5, y),
    ],
)
def test_each_group_is_scanned_as_if_alone(frame, call, each_way_of_groups):
    alone = [call(*part[["x", "y", "size"]]) for part in frame.partition_by("key")]
    query = frame.lazy().group_by("key", maintain_order=True).agg(found=call(X, Y, SIZE))
    for engine in ("in-memory", "streaming"):
        for found, wanted in zip(query.collect(engine=engine)["found"], alone, strict=True):
            assert_series_equal(found, wanted, check_names=False)


def test_groups_that_are_empty_or_ordered_or_have_a_number(frame, each_way_of_groups):
    def in_groups(expression):
        return frame.group_by("key", maintain_order=True).agg(expression)

    for kept in (pl.col("key") == "a", pl.col("key") == "z", pl.col("key").is_not_null()):
        assert_frame_equal(
            in_groups(us.cumsum(Y.filter(kept))), in_groups(Y.filter(kept).cum_sum())
        )
    ours, theirs = (x.over("key", order_by="y") for x in (us.cumsum(SIZE), SIZE.cum_sum()))
    assert_frame_equal(frame.select(ours), frame.select(theirs))
    ours = us.linear_recurrence(Y.max() * 0 + 1, Y).over("key")
    assert_frame_equal(frame.select(ours), frame.select(Y.cum_sum().over("key")))


@pytest.mark.parametrize("name", ["cum_sum", "rolling_max_by"])
def test_several_columns_alone_and_inside_over(frame, name):
    both = pl.col("x", "y")
    ours, theirs = {
        "cum_sum": (us.cumsum(both), both.cum_sum()),
        "rolling_max_by": (
            us.rolling_max(both, "5m", times="time"),
            both.rolling_max_by("time", "5m"),
        ),
    }[name]
    frame = frame.with_columns(X.fill_null(0).cast(pl.Float32))
    for found, wanted in ((ours, theirs), (ours.over("key"), theirs.over("key"))):
        assert frame.lazy().select(found).collect_schema() == frame.select(wanted).schema
        assert_frame_equal(frame.select(found), frame.select(wanted))


@pytest.mark.skipif(is_older("polars", "2"), reason="1.35 panics on a literal")
def test_no_groups_with_a_literal_among_the_inputs(frame):
    found = frame.clear().group_by("key").agg(h=us.linear_recurrence(pl.lit(0.5), Y))
    assert found.schema["h"] == pl.List(pl.Float64)
    assert found.is_empty()


def test_one_groups_nulls_do_not_change_another():
    frame = pl.DataFrame({"x": [1.0, 2, None, 3], "key": [0, 0, 1, 1]})
    greatest = us.cummax(X, exclusive=True, skipna=True)
    assert_frame_equal(frame.select(greatest.over("key"))[:2], frame[:2].select(greatest))
