"""Labels, columns and functions as policies."""

import numpy as np
import pandas as pd
import pytest
from sklearn.svm import LinearSVC

import ocb
from ocb.bandit.policies import describe_policy, probabilities_for

N = 300


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    age = rng.normal(40, 10, N)
    columns = {"age": age, "offer": rng.choice(["A", "B"], N), "spend": rng.normal(size=N)}
    columns |= {"current": np.where(age > 40, "B", "A"), "p": 0.5}
    return pd.DataFrame(columns, rng.permutation(N) + 1000)


def read(frame, **options):
    names = {"action": "offer", "reward": "spend", "propensity": "p", "features": ["age"]}
    return ocb.Log.from_frame(frame, **names | options)


def for_one_row(row):
    return "B" if row.age > 40 else "A"


def overwrites(f):
    f["age"] -= 40
    return np.where(f.age > 0, "B", "A")


@pytest.mark.parametrize(
    "make",
    [
        lambda f: "current",
        lambda f: f.current,
        lambda f: f[["current"]],
        lambda f: f.current.sort_index(),
        lambda f: f.current.astype("category"),
        lambda f: pd.Categorical(f.current),
        lambda f: [f" {label.lower()}" for label in f.current],
        lambda f: lambda g: np.where(g.age > 40, "B", "A"),
        lambda f: lambda g: pd.Series(np.where(g.age > 40, "B", "A")),
        lambda f: lambda g: g.sort_values("age").current,
        lambda f: lambda g: g.apply(for_one_row, axis=1),
        lambda f: lambda g: np.c_[g.age <= 40, g.age > 40],
        lambda f: lambda g: pd.get_dummies(g.current)[["B", "A"]],
        lambda f: overwrites,
    ],
)
def test_every_way_of_writing_a_rule_gives_its_probabilities(frame, make):
    log, before = read(frame), frame.copy()
    for _ in range(2):
        found = probabilities_for(make(frame), log)
        np.testing.assert_array_equal(found, np.c_[frame.age <= 40, frame.age > 40])
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize("labels", [("A", "B"), (1, 2), (False, True), ("-", "n/a")])
def test_one_label_is_worth_its_mean_reward(frame, labels):
    frame["offer"] = pd.Categorical(frame.offer.map(dict(zip("AB", labels, strict=True))), labels)
    for label in labels:
        mean = frame.spend[frame.offer == label].mean()
        for policy in label, [label] * N, lambda f, label=label: label:
            assert ocb.evaluate(policy, read(frame)).value == pytest.approx(mean)


def test_a_log_keeps_its_table_as_it_was_and_takes_rows_of_it(frame):
    log, expected = read(frame), (frame.current == "B").to_numpy()
    frame.loc[:, "current"] = "A"
    np.testing.assert_array_equal(
        probabilities_for("current", log.take([5, 2]))[:, 1], expected[[5, 2]]
    )
    np.testing.assert_array_equal(probabilities_for("current", log)[:, 1], expected)


@pytest.mark.parametrize("numbered", [False, True])
def test_a_model_that_only_predicts(frame, numbered):
    targets = (frame.current == "B").astype(int) if numbered else frame.current
    model = LinearSVC().fit(frame[["age"]], targets)
    expected = model.predict(frame[["age"]]) == model.classes_[1]
    assert 0 < expected.mean() < 1
    for policy in model, model.predict:
        np.testing.assert_array_equal(probabilities_for(policy, read(frame))[:, 1], expected)


def test_a_function_of_an_array_gets_a_copy_of_the_states():
    log = ocb.LinearGaussian(2).sample(50).log

    def rule(states):
        states *= -1
        return states[:, 0] < 0

    np.testing.assert_array_equal(probabilities_for(rule, log)[:, 1], log.states[:, 0] > 0)
    with pytest.raises(ValueError, match="for one of its rows"):
        ocb.evaluate(lambda state: int(state.sum() > 0), log)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda f: "C", "not among the log's actions"),
        (lambda f: 0, "not among the log's actions"),
        (lambda f: "offer", "known before the decision"),
        (lambda f: "age", "one of the log's actions"),
        (lambda f: f.current.where(f.age > 30), "in every row, but row"),
        (lambda f: (f.age > 40).astype(int), "not positions"),
        (lambda f: f.current.reset_index(drop=True), "by its index"),
        (lambda f: ["A", "B"], "each of the log's 300 rows"),
        (lambda f: f.offer, "fixed in advance"),
        (lambda f: np.where(f.age > 40, "B", f.offer), "fixed in advance"),
        (lambda f: lambda g: f.offer, "fixed in advance"),
        (lambda f: lambda g: g.offer, "cannot read the logged action"),
        (lambda f: lambda g: np.where(g["spend"] > 0, "A", "B"), "cannot read the logged action"),
        (lambda f: lambda g: g.query("p > 0").current, "cannot read the logged action"),
        (lambda f: for_one_row, "axis=1"),
        (lambda f: lambda row: row.current.upper(), "axis=1"),
        (lambda f: lambda row: "B" if "B" in row.current else "A", "axis=1"),
    ],
)
def test_unclear_or_unfair_policies_are_refused(frame, make, message):
    with pytest.raises(ValueError, match=message):
        ocb.evaluate(make(frame), read(frame))


def test_an_answer_numbered_like_a_shuffled_frame_is_ambiguous(frame):
    frame.index -= 1000
    with pytest.raises(ValueError, match="another order"):
        ocb.evaluate(lambda f: pd.Series(f.current.to_numpy()), read(frame))


def test_a_word_that_names_an_action_and_a_column(frame):
    assert describe_policy("b", read(frame.assign(B=1.5))) == "always choosing 'B'"
    with pytest.raises(ValueError, match="both an action and a column"):
        ocb.evaluate("B", read(frame.assign(B=frame.current)))


def test_the_rule_that_a_logger_mostly_follows_is_accepted(frame):
    explores = np.random.default_rng(1).random(N) < 0.02
    frame["offer"] = frame.current.where(~explores, frame.current.map({"A": "B", "B": "A"}))
    frame["p"] = np.where(explores, 0.02, 0.98)
    assert ocb.evaluate("current", read(frame)).value == pytest.approx(
        frame.spend[~explores].mean()
    )


def test_the_logged_actions_are_refused_among_a_few_groups(frame):
    with pytest.raises(ValueError, match="fixed in advance"):
        ocb.evaluate(frame.offer, read(frame.assign(site=np.arange(N) % 6), groups="site"))


def test_a_rule_may_be_lucky_with_whole_schools():
    schools = np.arange(2000) % 20
    actions = schools % 2
    log = ocb.Log(schools[:, None], actions, np.arange(2000), np.full(2000, 0.5))
    lucky = np.where(schools < 14, actions, 1 - actions)
    np.testing.assert_array_equal(probabilities_for(lucky, log)[:, 1], lucky)


def test_a_rule_must_keep_to_what_is_available(frame):
    frame["member"] = frame.age > 30
    frame.loc[~frame.member, ["offer", "p"]] = "A", 1.0
    log = read(frame, available={"B": "member"})
    with pytest.raises(ValueError, match="only actions that are available"):
        ocb.evaluate("B", log)
    found = probabilities_for(lambda f: np.where(f.member, "B", "A"), log)
    np.testing.assert_array_equal(found[:, 1], frame.member)


def test_a_learned_policy_is_guarded_however_it_is_passed(frame):
    train, test = read(frame).split()
    policy = ocb.learn(train)
    for way in policy.predict, policy.predict_proba, lambda f: policy.predict(f):
        assert ocb.evaluate(way, test) == ocb.evaluate(policy, test)
        with pytest.raises(ValueError, match="baseline's training rows"):
            ocb.evaluate("A", train, baseline=way)
