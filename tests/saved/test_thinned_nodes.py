"""Fewer nodes keep the file small, and give new rows what all the nodes would."""

import numpy as np
import pytest

import shrinkcast as sc
from shrinkcast.priors.gaussian import new_rows


@pytest.mark.parametrize("covariates, pooled_df", [(3, None), (0, 20)])
def test_a_short_table_keeps_few_nodes(covariates, pooled_df, tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    se, z = rng.lognormal(0, 0.5, 24), rng.normal(size=(30, covariates))
    x, old, new = rng.normal(size=24) * np.hypot(1, se), z[:24], z[24:]

    def fit():
        return sc.shrink(x, se, covariates=old, prior=sc.priors.Exchangeable(), pooled_df=pooled_df)

    def answers(prior):
        rows = [np.nan, 0.3, -3, 6, -12, 40], [1, 0.1, 5, 1, 0.5, 1]
        posterior = prior.predict(*rows, covariates=new).posterior
        return np.array([posterior.mean(), posterior.ppf(0.025), posterior.std()])

    (thinned := fit()).save(path := tmp_path / "prior.json")
    assert path.stat().st_size < 200_000
    loaded = answers(sc.load(path))
    np.testing.assert_allclose(loaded, answers(thinned), rtol=1e-9)
    monkeypatch.setattr(new_rows, "MOST_NUMBERS", np.inf)
    expected = answers(fit())
    errors = np.abs(loaded - expected) / expected[-1]
    assert errors[:, :4].max() < 1e-3 and errors.max() < 0.05
