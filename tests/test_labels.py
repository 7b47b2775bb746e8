"""pandas indexes, column names and a classifier's classes are matched by label, or refused."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import ocb

N = 200


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=N), "z": rng.normal(size=N)})
    table["a"] = rng.choice(["A", "B"], N)
    return table.assign(r=np.where(table.a == "A", table.x, -table.x) + rng.normal(0, 0.1, N))


def read(frame, **options):
    return ocb.Log.from_frame(frame, **{"action": "a", "reward": "r", "propensity": 0.5} | options)


def rule(frame):
    return pd.DataFrame({"B": frame.x <= 0, "A": frame.x > 0}).astype(float)


def value_of(chosen, frame):
    return pytest.approx(frame.r[frame.a == chosen].mean())


def test_probabilities_follow_the_index_of_a_shuffled_or_filtered_log(frame):
    for rows in frame.sort_values("z"), frame[frame.z > 0][::-1]:
        wanted = value_of(np.where(rows.x > 0, "A", "B"), rows)
        assert ocb.evaluate(rule(frame), read(rows)).value == wanted


def test_predicted_rewards_follow_the_index_and_columns(frame):
    truth = pd.DataFrame({"B": -frame.x, "A": frame.x}).sort_values("B")
    estimate = ocb.evaluate(rule(frame), read(frame), "dm", predicted_rewards=truth)
    assert estimate.value == pytest.approx(frame.x.abs().mean())


def test_rows_that_cannot_be_matched_are_refused_unless_all_are_alike(frame):
    for index in frame.index + 1, frame.index // 2:
        with pytest.raises(ValueError, match="policy is matched to the log's rows by its index"):
            ocb.evaluate(rule(frame).set_axis(index), read(frame))
    always = pd.DataFrame({"A": np.ones(50), "B": 0.0})
    assert ocb.evaluate(always, read(frame[150:])).value == value_of("A", frame[150:])


def test_a_log_of_pandas_objects_lines_them_up_and_keeps_the_names(frame):
    actions, shuffled = (frame.a == "B") * 1, frame.sample(frac=1, random_state=0)
    log = ocb.Log(frame[["x", "z"]], actions[::-1], shuffled.r, np.full(N, 0.5), time=shuffled.z)
    assert np.array_equal([log.actions, log.rewards, log.time], [actions, frame.r, frame.z])
    policy = ocb.learn(log)
    assert np.array_equal(policy.predict(frame[["z", "x"]]), policy.predict(log.states))
    with pytest.raises(ValueError, match="no column 'z'"):
        policy.predict(frame[["x", "r"]])
    with pytest.raises(ValueError, match="rewards is matched to the log's rows by its index"):
        ocb.Log(frame[["x"]], actions, frame.r.set_axis(frame.index + 1), np.full(N, 0.5))
    with pytest.raises(ValueError, match="Series differ in their index"):
        ocb.Log(log.states, actions[::-1], frame.r, np.full(N, 0.5))


def test_numbered_columns_are_matched_on_a_log_of_arrays(frame):
    log = ocb.Log(frame[["x"]].to_numpy(), (frame.a == "B").to_numpy(), frame.r, np.full(N, 0.5))
    assert ocb.evaluate(pd.DataFrame({1: np.ones(N), 0: 0.0}), log).value == value_of("B", frame)


@pytest.mark.parametrize("order", [["A", "B"], ["B", "A"], ["B", "C", "A"]])
def test_a_classifier_is_read_by_its_classes_and_feature_names(frame, order):
    model = LogisticRegression(alpha=1e-9).fit(frame[["z", "x"]], np.where(frame.x > 0, "A", "B"))
    weights = model.predict_proba(frame[["z", "x"]])[np.arange(N), (frame.a == "B") * 1]
    wanted = np.average(frame.r, weights=weights)
    assert ocb.evaluate(model, read(frame, actions=order)).value == pytest.approx(wanted)


def test_a_pipeline_gets_its_columns_unencoded(frame):
    frame["side"] = np.where(frame.x > 0, "up", "down")
    encoder = make_column_transformer((OneHotEncoder(), ["side"]))
    best = np.where(frame.x > 0, "A", "B")
    model = make_pipeline(encoder, LogisticRegression(alpha=1e-9, tol=1e-12)).fit(
        frame[["side"]], best
    )
    assert ocb.evaluate(model, read(frame)).value == value_of(best, frame)


def test_classes_that_are_not_the_logs_labels(frame):
    log = read(frame)

    def fitted(first, second):
        return LogisticRegression().fit(log.states, np.where(frame.x > 0, first, second))

    assert ocb.evaluate(fitted(0, 1), log).value == ocb.evaluate(fitted("A", "B"), log).value
    with pytest.raises(ValueError, match="no overlap"):
        ocb.evaluate(fitted("C", "D"), log)
    with pytest.raises(ValueError, match="could be labels or positions"):
        ocb.evaluate(fitted(0, 1), read(frame.assign(a=1 + (frame.a == "B"))))


@pytest.mark.parametrize("served", [[True], [0, 1], ["yes", "no"], ["Ja"] * 5, [None] * 20])
def test_a_column_that_is_wholly_unrecognised_is_refused(frame, served):
    policy = ocb.learn(read(frame.assign(band=np.where(frame.x > 0, "Y", "N")), features=["band"]))
    with pytest.raises(ValueError, match="column 'band'"):
        policy.predict(pd.DataFrame({"band": served}))
    assert policy.predict(pd.DataFrame({"band": [*served, "N", "Y"]}))[-2:].tolist() == ["B", "A"]


def test_wholly_blank_rows_are_ignored(frame):
    frame = frame.assign(member=frame.z > 0, a=(frame.a == "B") + 1)
    padded = frame.reindex([-1, *range(100), -2, *range(100, N + 2)])
    for blank in padded, padded.astype(object).fillna(" "):
        log, clean = read(blank), read(frame)
        assert log.action_labels == (1, 2)
        np.testing.assert_allclose(log.states, clean.states)
        assert np.array_equal(log.actions, clean.actions)


@pytest.mark.parametrize(
    "kind", [pa.int8(), pa.uint64(), pa.float64(), pa.bool_(), pa.dictionary(pa.int8(), pa.int64())]
)
def test_arrow_backed_columns(frame, kind):
    frame = frame.assign(a=(frame.a == "B") * 1, member=frame.z > 0, city=["Oslo", "Lima"] * 100)
    frame = frame.assign(day=pd.date_range("2024", periods=N), user=np.arange(N) // 2)
    arrow = frame.convert_dtypes(dtype_backend="pyarrow")
    actions = pa.array(frame.a)
    actions = actions.dictionary_encode() if pa.types.is_dictionary(kind) else actions
    arrow["a"] = pd.arrays.ArrowExtensionArray(actions.cast(kind))
    log, clean = (read(table, groups="user", time="day") for table in (arrow, frame))
    for name in "states", "actions", "rewards", "groups", "time":
        assert np.array_equal(getattr(log, name), getattr(clean, name))


def test_a_polars_frame_or_arrow_table_is_told_how_to_convert(frame):
    policy = ocb.learn(read(frame))
    for table in pl.from_pandas(frame), pl.from_pandas(frame).lazy(), pa.table(frame):
        with pytest.raises(ValueError, match=r"is a (polars|pyarrow) .*\.to_pandas\(\)"):
            read(table)
    with pytest.raises(ValueError, match=r"polars DataFrame.*\.to_pandas\(\)"):
        policy.predict(pl.from_pandas(frame))


@pytest.mark.parametrize(
    ("reward", "copy"),
    [
        (lambda r: (r > 0) * 1, lambda r: r * 1.0),
        (lambda r: r > 0, lambda r: r.map({True: "bought", False: "left"})),
        (lambda r: r > 0, lambda r: ~r),
        (lambda r: r, lambda r: r.astype("float32")),
        (lambda r: r, lambda r: 100 * r + 3),
        (lambda r: r, lambda r: r.round(2)),
        (lambda r: r, lambda r: r.astype(str)),
    ],
)
def test_a_copy_of_the_reward_in_another_form_is_refused(frame, reward, copy):
    frame["r"] = reward(frame.r)
    with pytest.raises(ValueError, match="'again' repeats the reward"):
        read(frame.assign(again=copy(frame.r)))
    assert read(frame.assign(again=copy(frame.r)[::-1].to_numpy())).dim >= 3
