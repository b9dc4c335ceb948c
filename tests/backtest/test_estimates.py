import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import optimize, stats

import shrinkcast as sc

QUICK = {"prior": sc.priors.Exchangeable()}


def two_periods(seed, size=60):
    random = np.random.default_rng(seed)
    se, se_next = np.exp(random.normal(0, 0.4, (2, size)))
    z = random.normal(size=size)
    truth = random.normal(z, 1.2)
    columns = {"x": random.normal(truth, se), "se": se, "y": random.normal(truth, se_next)}
    return pl.DataFrame(columns | {"se_next": se_next, "z": z, "g": np.arange(size) % 2})


def backtest(data, **options):
    return sc.backtest("x", "se", "y", "se_next", data=data, **QUICK | options)


def dense_reml(x, v, u, design):
    """The plug-in's joint forecast, from full matrices."""

    def regress(spread):
        weight = np.diag(1 / (v + spread))
        covariance = np.linalg.inv(design.T @ weight @ design)
        return weight, covariance, design @ covariance @ design.T @ weight @ x

    def deviance(spread):
        weight, covariance, centre = regress(spread)
        misfit = (x - centre) @ weight @ (x - centre)
        return np.log(v + spread).sum() - np.linalg.slogdet(covariance)[1] + misfit

    spread = optimize.minimize_scalar(deviance, bounds=(0, 50), options={"xatol": 1e-10}).x
    _, covariance, centre = regress(spread)
    pull = v / (v + spread)
    pulled = pull[:, None] * design
    joint = np.diag(pull * spread + u) + pulled @ covariance @ pulled.T
    return stats.multivariate_normal(x + pull * (centre - x), joint)


@pytest.mark.parametrize("flatten", [1, 0.1], ids=["spread", "no spread"])
def test_the_plug_in_is_reml_with_covariates_and_groups(flatten):
    data = two_periods(0).with_columns(pl.col("x") * flatten)
    joint = each = error = 0
    for part in data.partition_by("g"):
        x, se, y, se_next, z, _ = part.to_numpy().T
        forecast = dense_reml(x, se**2, se_next**2, np.column_stack([z**0, z]))
        joint += forecast.logpdf(y)
        each += stats.norm(forecast.mean, np.sqrt(np.diag(forecast.cov))).logpdf(y).sum()
        error += np.sum((y - forecast.mean) ** 2)
    scores = backtest(data, covariates="z", by="g").scores
    found = [60 * scores[k].plug_in for k in ("joint_log_score", "log_score", "squared_error")]
    np.testing.assert_allclose(found, [joint, each, error], rtol=1e-5)


def test_scores_follow_their_definitions_and_skip_blanks():
    x, se, y, se_next = two_periods(1).to_numpy().T[:4].copy()
    y[:5], x[5] = np.nan, np.nan
    result = sc.backtest(x, se, y, se_next, level=0.6)
    ours, naive = result.fit.predictive, stats.norm(x, np.hypot(se, se_next))

    def each_unit(forecast):
        low, high = forecast.interval(0.6)
        return {
            "log_score": forecast.logpdf(y),
            "squared_error": (y - forecast.mean()) ** 2,
            "weighted_error": (y - forecast.mean()) ** 2 / naive.var(),
            "coverage": 1.0 * ((low <= y) & (y <= high)),
        }

    for name, values in each_unit(ours).items():
        score, a, b = result.scores[name], values[6:], each_unit(naive)[name][6:]
        found = score.shrinkcast, score.naive, score.minus_naive, score.minus_naive_se
        np.testing.assert_allclose(
            found, [a.mean(), b.mean(), (a - b).mean(), stats.sem(a - b)], 1e-6
        )
    joint = ours.joint_logpdf(np.where(np.isnan(x), np.nan, y))
    assert result.scores["joint_log_score"].shrinkcast == pytest.approx(joint / 54)
    assert result.units == 54
    assert "5 units with no later value" in result.notes[0]
    assert "1 unit with no first value" in result.notes[1]


def test_standard_errors_match_the_spread_over_tables():
    results = [backtest(two_periods(seed, 100)).scores for seed in range(50)]
    for name in ("log_score", "joint_log_score", "squared_error"):
        differences, errors = np.transpose([scores[name].differences[0] for scores in results])
        assert differences.std() == pytest.approx(errors.mean(), rel=0.25)


def test_calibration_counts_later_values():
    data = two_periods(2)
    z = ((data["y"] - data["x"]) / (data["se"] ** 2 + data["se_next"] ** 2).sqrt()).to_numpy()
    _, probability, below, inside = backtest(data).calibration.filter(method="naive")
    expected = np.mean(z[:, None] <= stats.norm.ppf(probability), axis=0)
    np.testing.assert_allclose(below, expected, atol=1e-6)
    expected = np.mean(abs(z[:, None]) <= stats.norm.interval(probability)[1], axis=0)
    np.testing.assert_allclose(inside, expected, atol=1e-6)


def test_a_pooled_variance_makes_the_naive_forecast_students():
    x, se, y, se_next = two_periods(3, 12).to_numpy().T[:4]
    score = sc.backtest(x, se, y, se_next, pooled_df=6, prior=sc.priors.Harmonic()).scores
    expected = stats.t(6, x, np.hypot(se, se_next)).logpdf(y).mean()
    assert score["log_score"].naive == pytest.approx(expected, rel=1e-5)


def test_every_kind_of_table_gives_one_result():
    data = two_periods(4)
    expected = backtest(data).table().drop("score")
    for other in (data.lazy(), data.to_pandas(), data.to_arrow(), data.reverse()):
        np.testing.assert_allclose(backtest(other).table().drop("score"), expected, atol=1e-6)


def test_one_unit_has_scores_but_no_standard_errors():
    result = sc.backtest([1], 3, [2], 4)
    assert result.scores["squared_error"][:3] == (1, 1, 1)
    assert result.table()["minus_naive_se"].is_null().all()
    assert "nan" not in repr(result)


@pytest.mark.parametrize(
    ("later", "options", "cause"),
    [
        ([1, 2], {}, "later has 2 values"),
        ([1, np.inf, 2], {}, "later is infinite in row 2"),
        ([None] * 3, {}, "nothing to score"),
        (None, {}, "later is needed"),
        (pd.Series([1, 2, 3], index=[2, 1, 0]), {}, "different pandas index"),
        ([1, 2, 3], {"level": 95}, "level must be"),
        ([1, 2, 3], {"cov": np.eye(3)}, "independent units"),
    ],
)
def test_refusals(later, options, cause):
    with pytest.raises(sc.InputError, match=cause):
        sc.backtest(pd.Series([1, 2, 3]), 1, later, **options)
