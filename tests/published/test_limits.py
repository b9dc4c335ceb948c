"""Confidence limits and margins in place of standard errors."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import shrinkcast as sc

HERE = Path(__file__).parent
RNG = np.random.default_rng(0)
X, SE = RNG.normal(0, 2, 12), RNG.uniform(0.5, 1.5, 12)
PRIOR = sc.priors.Exchangeable()


def means(*arguments, **options):
    return sc.shrink(*arguments, prior=PRIOR, **options).posterior.mean()


def test_limits_give_the_width_over_3_92():
    table = pl.read_csv(HERE / "limits_only.csv")
    se = (table["upper"] - table["lower"]) / 3.919928
    found = means("estimate", low="lower", high="upper", data=table)
    assert_allclose(found, means(table["estimate"], se), rtol=1e-6)
    with pytest.raises(sc.InputError, match="low and high"):
        sc.shrink("estimate", data=table)


@pytest.mark.parametrize("degrees", [{}, {"df": np.arange(4, 16)}, {"pooled_df": 6}])
def test_limits_use_the_quantile_of_their_confidence_and_df(degrees):
    margin = SE * stats.t.ppf(0.95, next(iter(degrees.values()), np.inf))
    expected = means(X, SE, **degrees)
    assert_allclose(means(X, margin=margin, confidence=0.9, **degrees), expected, atol=1e-7)
    found = means(X, low=X - margin, high=X + margin, confidence=0.9, **degrees)
    assert_allclose(found, expected, atol=1e-7)


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize("form", ["{:.2f}", "{:.2g}", "{:.3g}", "{:.7g}"])
def test_rounding_is_never_refused(form, log):
    generator = np.random.default_rng(1)
    x = generator.normal(0 if log else 30, 0.7 if log else 4, 3000)
    ends = x + np.outer([0, -1.96, 1.96], np.exp(generator.uniform(-2.5, 1, 3000)))
    printed = np.vectorize(lambda v: float(form.format(v)))(np.exp(ends) if log else ends)
    estimate, low, high = printed[:, printed[1] < printed[2]]
    fit = sc.shrink(estimate, low=low, high=high, log=log, prior=sc.priors.Uniform())
    assert np.isfinite(fit.posterior.std()).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"low": X + SE, "high": X - SE}, "swapped"),
        ({"low": X - SE}, "both low and high"),
        ({"low": X - SE, "high": np.inf}, "only one end"),
        ({"low": np.r_[np.nan, (X - SE)[1:]], "high": X + SE}, "only one end in row 1"),
        ({"low": X, "high": X}, "no width"),
        ({"low": X + SE, "high": X + 3 * SE}, "does not hold the estimate"),
        ({"low": X - SE, "high": X + 3 * SE}, "lopsided"),
        ({"se": SE, "margin": SE}, "not more than one"),
        ({"margin": -SE}, "negative"),
        ({"margin": SE, "confidence": 95}, "give 0.9"),
        ({"se": SE, "confidence": 0.9}, "level"),
        ({"margin": SE, "log": True}, "margin cannot"),
        ({"margin": SE, "cov": np.eye(12)}, "margin or cov"),
    ],
)
def test_bad_limits_are_named(options, message):
    with pytest.raises(sc.InputError, match=message):
        sc.shrink(X, **options)


def test_limits_of_ratios_ask_for_log():
    table = pl.read_csv(HERE / "odds_ratio.csv")
    with pytest.raises(sc.InputError, match="symmetric only on the log scale"):
        sc.shrink("OR", low="L95", high="U95", data=table)


def test_predict_takes_any_kind_of_error_and_remembers_the_confidence(tmp_path):
    z = stats.norm.ppf(0.95)
    table = pl.DataFrame({"x": X, "lo": X - z * SE, "hi": X + z * SE})
    fit = sc.shrink("x", low="lo", high="hi", confidence=0.9, data=table, prior=PRIOR)
    expected = fit.predict(X, SE).posterior.mean()
    fit.save(tmp_path / "prior.json")
    for new in (
        sc.load(tmp_path / "prior.json").predict(data=table),
        fit.predict(data=table),
        fit.predict(data=table, se=SE),
        fit.predict(X, margin=z * SE),
        fit.predict(X, margin=SE * stats.norm.ppf(0.75), confidence=0.5),
        sc.shrink(X, SE, prior=PRIOR).predict(X, low=table["lo"], high=table["hi"], confidence=0.9),
    ):
        assert_allclose(new.posterior.mean(), expected, atol=1e-7)
    assert np.isfinite(fit.predict().posterior.std()).all()
