"""Groups, times and available actions: how they are read, kept and honoured."""

import numpy as np
import pandas as pd
import pytest

import ocb

N = 240
DESIGN = {"groups": "user", "time": "when", "available": {"premium": "member"}}


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    member = rng.random(N) < 0.7
    offer = np.array(["basic", "none", "premium"])[rng.integers(2 + member)]
    return pd.DataFrame(
        {
            "user": [f"u{i}" for i in rng.integers(60, size=N)],
            "when": pd.date_range("2024", periods=N, freq="h"),
            "x": rng.normal(size=N),
            "member": member,
            "offer": offer,
            "spend": 2.0 * (offer == "premium") + (offer == "basic") + rng.normal(0, 0.1, N),
            "p": 1 / (2 + member),
        }
    )


def read(frame, **options):
    roles = {"action": "offer", "reward": "spend", "propensity": "p"}
    return ocb.Log.from_frame(frame, **roles | DESIGN | options)


def test_they_are_read_and_are_not_features(frame):
    log = read(frame)
    assert list(log.features) == ["x"]
    assert np.array_equal(log.groups, frame.user.factorize()[0])
    assert np.array_equal(log.time, 1_704_067_200 + 3600 * np.arange(N))
    assert np.array_equal(log.available.T, [[True] * N, [True] * N, frame.member])
    np.testing.assert_allclose(log.behavior_probabilities, log.available * frame[["p"]].to_numpy())
    assert read(frame, features=["x", "member"]).dim == 2


@pytest.mark.parametrize("rows", [1, [[0, 1]], [False, False], [], [2], [0.5]])
def test_take_refuses_what_names_no_rows(rows):
    with pytest.raises(ValueError, match="rows must"):
        ocb.Log([[0], [1]], [0, 1], [0, 1], [0.5, 0.5]).take(rows)


def test_a_part_is_read_only_and_recalls_nothing_of_the_whole():
    log = ocb.Log([[0], [1], [2]], [0, 1, 2], [0, 1, 2], [1 / 3, 1 / 3, 0.5], groups=[5, 6, 7])
    assert log.seen_rows
    assert log.behavior_probabilities is None
    part = log.take([1])
    np.testing.assert_allclose(part.behavior_probabilities, [[1 / 3] * 3])
    assert part.seen_rows.is_whole(part.states, part.actions, part.rewards)
    assert part.groups.tolist() == [0]
    assert not any(array.flags.writeable for array in (part.states, part.groups))


def test_take_keeps_everything(frame):
    rows = np.flatnonzero(frame.x > 0)[::-1]
    part, fresh = read(frame).take(rows), read(frame.iloc[rows])
    for name in "states", "actions", "rewards", "time", "available", "index", "features":
        assert np.array_equal(getattr(part, name), getattr(fresh, name))
    assert np.array_equal(pd.factorize(part.groups)[0], fresh.groups)
    assert part.action_labels == fresh.action_labels


@pytest.mark.parametrize(
    "spelled",
    [
        lambda when: when.astype(str),
        lambda when: when.dt.tz_localize("UTC").dt.tz_convert("America/Lima"),
        lambda when: when.dt.to_period("h"),
        lambda when: when.dt.strftime("%d %b %Y %H:%M"),
        lambda when: when - when[0],
        lambda when: pd.Series(range(N)).astype(str),
        lambda when: pd.Series(range(1900, 1900 + N)).astype(str),
        lambda when: pd.Categorical(when.astype(str), ordered=True),
    ],
)
def test_time_keeps_its_order_however_it_is_spelled(frame, spelled):
    assert (np.diff(read(frame.assign(when=spelled(frame.when))).time) > 0).all()


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"groups": None}, "'user'.*ID.*groups='user'"),
        ({"user": np.arange(N) // 4}, {"groups": None}, "'user'.*ID.*groups='user'"),
        ({"shop_id": np.arange(N) % 9}, {}, "'shop_id'.*ID.*groups='shop_id'"),
        ({}, {"time": None}, "'when'.*timestamp.*time='when'"),
        ({"when": 1.7e9 + np.arange(N)}, {"time": None}, "'when'.*timestamp.*time='when'"),
        ({}, {"features": ["when"]}, "'when' is the time"),
        ({"when": "01/02/2024"}, {}, "'when' must hold a time.*two meanings"),
        ({"user": [None, "a"] * (N // 2)}, {}, "'user' must name a group.*row 0"),
        ({"member": False}, {}, "'offer' must hold only actions that were available"),
        ({"member": np.nan}, {}, "'member' must be true or false"),
        ({}, {"available": {"gold": "member"}}, "available names 'gold'"),
        ({}, {"available": ["member"]}, "available must be a dict"),
        ({}, {"groups": "offer"}, "different columns"),
    ],
)
def test_errors_name_the_argument_that_helps(frame, change, options, message):
    with pytest.raises(ValueError, match=message):
        read(frame.assign(**change), **options)


@pytest.mark.parametrize("objective", [None, "importance_weighted"])
def test_a_policy_takes_only_available_actions_even_after_saving(frame, tmp_path, objective):
    log = read(frame)
    if objective is None:
        policy = ocb.learn(log)
        assert np.array_equal(policy.predict(frame), np.where(frame.member, "premium", "basic"))
    else:
        policy = ocb.Learner(getattr(ocb.objectives, objective), recipe=ocb.Recipe(epochs=2)).fit(
            log
        )
    policy.save(tmp_path / "policy")
    for one in policy, ocb.load_policy(tmp_path / "policy"):
        probabilities = one.predict_proba(frame)
        assert np.array_equal(probabilities[:, 2] > 0, frame.member)
        assert probabilities.sum(axis=1) == pytest.approx(1)
        assert np.array_equal(one.predict_proba(log.states, available=log.available), probabilities)
        assert one.predict(frame.reindex([0, -1]))[1] != "premium"
        with pytest.raises(ValueError, match="no column 'member'"):
            one.predict(frame.drop(columns="member"))
        with pytest.raises(ValueError, match=r"pass available.*'member'"):
            one.predict(log.states)


def test_evaluation_honours_what_was_available(frame):
    log = read(frame)
    keen = ocb.Policy(lambda states: 0 * states + [1, 0, 2], 1, 3, greedy=True)
    keen.schema = log.schema
    agrees = frame.offer == np.where(frame.member, "premium", "basic")
    wanted = np.average(frame.spend[agrees], weights=1 / frame.p[agrees])
    assert ocb.evaluate(keen, log).value == pytest.approx(wanted)
    with pytest.raises(ValueError, match="no probability to an action that is not available"):
        ocb.evaluate(np.tile([0, 0, 1], (N, 1)), log)


def test_a_log_of_arrays_checks_its_tables():
    arrays = np.zeros((2, 1)), [0, 2], [1, 0], [0.5, 0.25]
    whole = [[0.5, 0.4, 0.1], [0.5, 0.25, 0.25]]
    assert ocb.Log(*arrays).behavior_probabilities is None
    part = ocb.Log(*arrays, behavior_probabilities=whole).take([1])
    assert part.behavior_probabilities.tolist() == whole[1:]
    with pytest.raises(ValueError, match="give each logged action its propensity, but row 1"):
        ocb.Log(*arrays, behavior_probabilities=[whole[0]] * 2)
    with pytest.raises(ValueError, match="actions must have been available, but row 1"):
        ocb.Log(*arrays, available=[[1, 1, 0]] * 2)
