"""Write reference.json: reference values for KL prediction and minimax problems.

Equation and figure numbers are those of George, Liang and Xu (2003).
Every prior is a normal scale mixture, mu | t ~ N(0, t I) with t ~ g(t) dt, so that
m(z; v) is proportional to the integral of (v+t)^(-p/2) exp(-|z|^2 / 2(v+t)) g(t) dt.
Each family is computed twice, by different methods; the script stops if they disagree.
"""

import json
from collections.abc import Callable, Sequence
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import mpmath as mp
import numpy as np
from scipy import optimize, special, stats

Array = Any  # a numpy array or a scalar
Record = dict[str, Any]
Risk = Callable[[Array, Array, Array], Array]  # (points, prior atoms, prior weights)

mp.mp.dps = 50
RNG = np.random.default_rng(2003)
DRAWS = 100_000
VX, VY, VW = 1.0, 0.2, 1 / 6  # the setting of the figures


class Prior(NamedTuple):
    """g(t) = (1 + t/v0)^(a-2) t^(-a1-1) exp(-1/(a2 t)); the defaults give g = 1."""

    name: str = "harmonic"
    a: float = 2.0
    v0: float = 1.0
    a1: float = -1.0
    a2: float = np.inf

    def log_g(self, t: Array, log: Callable[[Array], Array] = np.log) -> Array:
        return (self.a - 2) * log(1 + t / self.v0) - (self.a1 + 1) * log(t) - 1 / (self.a2 * t)

    def describe(self) -> Record:
        keys = {"strawderman": ("a", "v0"), "faith": ("a1", "a2")}.get(self.name, ())
        return {"prior": self.name} | {key: getattr(self, key) for key in keys}


HARMONIC = Prior()


def agree(errors: Sequence[float], tolerance: float) -> float:
    """The largest absolute error, which must be below the tolerance."""
    worst = float(np.max(np.abs(errors)))
    if not worst < tolerance:
        raise ArithmeticError(f"cross-check failed: {worst} >= {tolerance}")
    return float(f"{worst:.2g}")


def z_score(sample: Array, value: float) -> float:
    """How many standard errors the sample's mean is from the value."""
    return float((sample.mean() - value) / stats.sem(sample))


# ---------------------------------------------------------------- log densities

FINE_T = np.exp(np.arange(-60_000, 130_000) / 1000)


def log_kernel(prior: Prior, p: int, r2: Array, v: Array, t: Array, log: Any = np.log) -> Array:
    """Log of the integrand of m(z; v) with respect to log t, at |z|^2 = r2."""
    return log(t) - p * log(v + t) / 2 - r2 / (2 * (v + t)) + prior.log_g(t, log)


@cache
def marginal(prior: Prior, p: int, r2: Any, v: Any) -> tuple[Any, Any]:
    """log m(z; v) and E[v/(v+t) | z] to 30 digits: trapezoid rule, log t = mode + c sinh s."""
    coarse = log_kernel(prior, p, float(r2), float(v), FINE_T)
    mode, c = mp.log(FINE_T[coarse.argmax()]), mp.mpf(np.sum(coarse > coarse.max() - 0.5) / 2000)
    top = log_kernel(prior, p, r2, v, mp.exp(mode), mp.log)
    mass = moment = previous = mp.mpf(0)
    for level in range(1, 12):
        h, last = 0.5**level, int(np.arcsinh(250 / float(c)) + 1) * 2**level
        for j in (j for j in range(-last, last + 1) if level == 1 or j % 2):
            t = mp.exp(mode + c * mp.sinh(j * h))
            if (e := log_kernel(prior, p, r2, v, t, mp.log) - top) > -120:
                term = c * mp.cosh(j * h) * mp.exp(e)
                mass, moment = mass + term, moment + term * v / (v + t)
        if abs(previous / (h * mass) - 1) < 1e-30:
            return top + mp.log(h * mass), moment / mass
        previous = h * mass
    raise ArithmeticError("marginal did not converge")


def density_record(
    prior: Prior, p: int, vy: float, regime: str, cx: float, cy: float, d: float, dx: float = 0.0
) -> tuple[Record, float]:
    """A record from Lemma 2, and its discrepancy from a direct mixture of normal predictives."""
    on_span, two = prior.name == "harmonic_span_ones", prior.name == "harmonic_two_point"
    dim, targets, v = p - on_span, (2, -2) if two else (0,), mp.mpf(vy)
    x0, x1, y0, y1 = map(mp.mpf, (cx, dx, cy, d))

    def norm2(c: Array, e: Array, project: bool = on_span) -> Array:
        """Squared length of c ones + e e_1, or of its part orthogonal to ones."""
        return e * e * (p - 1) / p if project else (p - 1) * c * c + (c + e) ** 2

    w0, w1 = (v * x0 + y0) / (1 + v), (v * x1 + y1) / (1 + v)
    at_x = [marginal(prior, dim, norm2(x0 - b, x1), mp.mpf(1)) for b in targets]
    m_w = sum(mp.exp(marginal(prior, dim, norm2(w0 - b, w1), v / (1 + v))[0]) for b in targets)
    m_x = sum(mp.exp(log_m) for log_m, _ in at_x)
    weights = [mp.exp(log_m) / m_x for log_m, _ in at_x]
    gap = norm2(y0 - x0, y1 - x1, False)
    log_u = -(p * mp.log(2 * mp.pi * (1 + v)) + gap / (1 + v)) / 2
    ratio = mp.log(m_w / m_x)
    record = prior.describe() | {"p": p, "v_x": 1.0, "v_y": vy, "regime": regime}
    record |= {"cx": cx, "dx": dx, "cy": cy, "d": d}
    record |= {"value": float(log_u + ratio), "log_ratio_to_uniform": float(ratio)}
    if two:
        mean = x0 - sum(
            w * s * (x0 - b) for w, (_, s), b in zip(weights, at_x, targets, strict=True)
        )
        record |= {"targets": targets, "prior_weights": [0.5, 0.5]}
        record |= {"posterior_weights": [float(w) for w in weights], "mean_coordinate": float(mean)}
        record |= {"mean_factor": float(mean / x0) if cx else None}
    else:
        record |= {"mean_factor": float(1 - at_x[0][1]), "shrinkage": float(at_x[0][1])}

    # The cross-check mixes normal predictive densities over t, without Lemma 2.
    lam, b = 1 / (1 + FINE_T), np.array(targets)[:, None]
    log_post = special.log_softmax(log_kernel(prior, dim, norm2(cx - b, dx + 0 * b), 1.0, FINE_T))
    post, var = np.exp(log_post), vy + 1 - lam
    residual = norm2(cy - cx + lam * (cx - b), d - dx + lam * dx)
    direct = special.logsumexp(log_post - (dim * np.log(2 * np.pi * var) + residual / var) / 2)
    if on_span:
        direct += stats.norm.logpdf((cy - cx + (d - dx) / p) * p**0.5, scale=(1 + vy) ** 0.5)
    errors = [(direct - record["value"]) / max(1, abs(direct))]
    if two:
        errors += [*(post.sum(1) - record["posterior_weights"])]
        errors += [(np.sum(post * (cx - lam * (cx - b))) - float(mean)) / max(1, abs(cx))]
    else:
        errors += [np.sum(post * lam) / record["shrinkage"] - 1]
    return record, max(np.abs(errors))


def log_density() -> Record:
    """Predictive densities and posterior means, from the origin to a million se away."""
    regimes = {  # (cx, cy, d)
        "zero": (0.0, 0.0, 0.0),
        "tiny": (1e-8, -1e-8, 0.5),
        "transition": (1.0, 0.375, 0.5),
        "huge": (1e6, 1e6 + 0.5, -1.0),
        "inside": (0.5, 0.125, 1.0),
        "outside": (2.0, 1.5, -1.0),
    }
    priors = [HARMONIC] + [Prior("strawderman", a, v0) for a in (0.5, 1.5) for v0 in (1.0, 3.0)]
    cases: list[tuple[Any, ...]] = []
    for (i, prior), (j, p) in product(enumerate(priors), enumerate((3, 5, 9, 50, 1000, 100_000))):
        for k, name in enumerate(list(regimes)[: 6 if prior == HARMONIC else 4]):
            cases.append((prior, p, (0.2, 1.0)[(i + j + k) % 2], name, *regimes[name]))
    for p, a1, a2 in ((3, -1.25, 2.0), (5, -1.0, 1.0), (9, 1.5, 0.5), (50, -2.0, 1.0)):
        for name in ("zero", "transition", "huge"):
            cases.append((Prior("faith", a1=a1, a2=a2), p, VY, name, *regimes[name]))
    span, two = Prior("harmonic_span_ones"), Prior("harmonic_two_point")
    for p, (name, dx) in product((4, 9, 50), (("on_target", 0.0), ("off_target", 3.0))):
        cases.append((span, p, VY, name, 2.0, 1.5, 1.0, dx))
    for p, cx in product((3, 9), (0.0, 0.25, 2.0, -3.0, 1e6)):
        cases.append((two, p, VY, "huge" if cx == 1e6 else "moderate", cx, cx + 0.5, -1.0))
    records, errors = zip(*(density_record(*case) for case in cases), strict=True)
    closed_form = []
    for p, r2 in product((3, 9, 1000, 100_000), (1e-16, 0.25, 1.0, 1e12)):
        k, q = mp.mpf(p) / 2 - 1, mp.mpf(r2) * p / 2
        series = -q + mp.log(mp.hyp1f1(1, k + 1, q, maxterms=10**6) / k)
        closed_form.append(float(marginal(HARMONIC, p, 2 * q, mp.mpf(1))[0] - series))
    return {
        "definition": "value = log p_pi(y|x) at x = cx ones + dx e_1, y = cy ones + d e_1; "
        "log_ratio_to_uniform = value - log p_U(y|x). The posterior mean is mean_factor x "
        "(the limit at x = 0) and shrinkage = 1 - mean_factor. faith: (|mu|^2 + 2/a2)^-(a1+p/2). "
        "harmonic_span_ones: the mean is xbar ones + mean_factor (x - xbar ones). "
        "harmonic_two_point: centres targets[i] ones; the mean is mean_coordinate ones.",
        "method": "Lemma 2, marginals to 30 digits, inputs read as doubles, rounded to doubles",
        "cross_check": {
            "method": "double-precision posterior mixture of normal predictives, without Lemma 2",
            "max_relative_difference": agree(errors, 1e-9),
            "harmonic_log_marginal_vs_closed_form": agree(closed_form, 1e-30),
        },
        "records": records,
    }


# ---------------------------------------------------------------- risks


def panels(lo: float, hi: float, n: int, kink: float = 0.0) -> tuple[Array, Array]:
    """Gauss-Legendre nodes and weights: 24 panels of n points, split at the kink."""
    edges = np.unique(np.append(np.linspace(lo, hi, 25), np.clip(kink, lo, hi)))
    nodes, weights = special.roots_legendre(n)
    half = np.diff(edges)[:, None] / 2
    return (edges[:-1, None] + half * (1 + nodes)).ravel(), (half * weights).ravel()


def radial(p: int, norm: float, v: float, n: int = 16, kink2: float = 0.0) -> tuple[Array, Array]:
    """Nodes and probabilities for |Z|^2, where Z ~ N_p(mu, v I) and |mu| = norm."""
    shift, centre = norm**2 / v, (norm**2 / v + p) ** 0.5
    r, w = panels(max(0, centre - 10), centre + 10, n, (kink2 / v) ** 0.5)
    return v * r**2, 2 * r * w * stats.ncx2.pdf(r**2, p, shift)


def log_marginal(prior: Prior, p: int, r2: Array, v: Array) -> Array:
    """log m(z; v) in double precision, for moderate p."""
    if prior == HARMONIC:
        return np.log(special.gammainc(p / 2 - 1, r2 / (2 * v))) - (p / 2 - 1) * np.log(r2)
    return special.logsumexp(log_kernel(prior, p, r2[..., None], v, FINE_T[20_000::200]), axis=-1)


def shrinkage(prior: Prior, p: int, r2: Array, v: float, power: int = 1) -> Array:
    """E[(v/(v+t))^power | z]."""
    t = FINE_T[20_000::100]
    return special.softmax(log_kernel(prior, p, r2[:, None], v, t), axis=1) @ (v / (v + t)) ** power


def single_gain(prior: Prior, p: int, norm: float, n: int = 16, scale: float = 1.0) -> float:
    """Equation (17), with the variances inside m multiplied by scale."""
    (rw, pw), (rx, px) = radial(p, norm, VW, n), radial(p, norm, VX, n)
    at_w, at_x = log_marginal(prior, p, rw, scale * VW), log_marginal(prior, p, rx, scale * VX)
    return float(pw @ at_w - px @ at_x)


def two_point_gain(prior: Prior, p: int, c: float, n: int = 16, b: float = 2.0) -> float:
    """Equation (17) for centres +-b ones, integrating along and across ones."""
    z, w = panels(-9, 9, n)
    total = 0.0
    for sign, v in ((1, VW), (-1, VX)):
        along, (across, prob) = c * p**0.5 + v**0.5 * z[:, None], radial(p - 1, 0, v, n)
        parts = [log_marginal(prior, p, (along - s * p**0.5) ** 2 + across, v) for s in (b, -b)]
        total += sign * (w * stats.norm.pdf(z)) @ np.logaddexp(*parts) @ prob
    return float(total)


def plug_in_gain(prior: Prior, p: int, norm: float, k: int, n: int = 16) -> float:
    """Section 6: average the gain over s ~ chi-square(k)."""
    s, w = special.roots_genlaguerre(2 * n, k / 2 - 1)
    return float(w @ [single_gain(prior, p, norm, n, 2 * si / k) for si in s] / w.sum())


def gain_from_quadratic_risks(prior: Prior, p: int, norm: float) -> float:
    """Integrate Stein's unbiased estimate of the quadratic risk reduction over v."""
    total = 0.0
    for node, weight in zip(*special.roots_legendre(12), strict=True):
        v = VW * (VX / VW) ** ((1 + node) / 2)
        r2, prob = radial(p, norm, v, 8)
        s1, s2 = shrinkage(prior, p, r2, v), shrinkage(prior, p, r2, v, 2)
        total += weight * prob @ (2 * p * s1 - r2 / v * (2 * s2 - s1**2))
    return float(total * np.log(VX / VW) / 4)


def simulated_gain(p: int, c: float, targets: Sequence[float], k: int | None) -> Array:
    """Draws of the harmonic prior's gain at mu = c ones, with k degrees of freedom if given."""
    x, y = (c + v**0.5 * RNG.standard_normal((DRAWS, p)) for v in (VX, VY))
    scale = RNG.chisquare(k, DRAWS) / k if k else 1.0

    def log_m(z: Array, v: float) -> Array:
        parts = [log_marginal(HARMONIC, p, ((z - b) ** 2).sum(1), scale * v) for b in targets]
        return np.logaddexp.reduce(parts)

    return log_m((VY * x + VX * y) / (VX + VY), VW) - log_m(x, VX)


def risk_reduction() -> Record:
    """The gains in KL risk that Figures 1, 3 and 4 plot."""
    straw = Prior("strawderman", 0.5, 1.0)
    two = {"prior": "harmonic_two_point", "targets": [2, -2], "prior_weights": [0.5, 0.5]}
    inputs = {"1a": HARMONIC.describe(), "1b": straw.describe(), "3": two}
    inputs["4"] = HARMONIC.describe() | {"k": 100}
    records, refinement, identity, scores = [], [], [], []
    for figure, p, c in product(inputs, (3, 5, 7, 9), (0.0, 0.5, 1.0, 2.0, 3.0, 4.0)):
        prior, norm = straw if figure == "1b" else HARMONIC, c * p**0.5
        if figure == "3":
            rough, value = (two_point_gain(prior, p, c, n) for n in (10, 16))
            scores.append(z_score(simulated_gain(p, c, (2, -2), None), value))
        elif figure == "4":
            rough, value = (plug_in_gain(prior, p, norm, 100, n) for n in (10, 16))
            scores.append(z_score(simulated_gain(p, c, (0,), 100), value))
        else:
            rough, value = (single_gain(prior, p, norm, n) for n in (10, 16))
            identity.append(gain_from_quadratic_risks(prior, p, norm) - value)
        refinement.append(rough - value)
        setting = {"p": p, "c": c, "v_x": VX, "v_y": VY, "value": value}
        records.append({"figure": figure} | inputs[figure] | setting)
    return {
        "definition": "value = R_KL(mu, p_U) - R_KL(mu, p_pi) at mu = c ones. With k, both "
        "rules use s/k for v_x, s ~ v_x chi-square(k), and the ratio v_y/v_x is known.",
        "method": "Gauss quadrature of equation (17)",
        "cross_check": {
            "max_change_on_refining_the_quadrature": agree(refinement, 1e-10),
            "figures_1a_1b_vs_integral_of_quadratic_risks": agree(identity, 1e-10),
            "figures_3_4_max_monte_carlo_z_score": agree(scores, 4),
            "monte_carlo_draws": DRAWS,
        },
        "records": records,
    }


def quadratic_risk() -> Record:
    """Squared-error risks of the James-Stein, positive-part and harmonic estimators."""

    def amount(name: str, p: int, r2: Array) -> Array:
        """The estimate is (1 - amount) x."""
        if name == "harmonic":
            return shrinkage(HARMONIC, p, r2, 1.0)
        return np.minimum((p - 2) / r2, 1 if name == "positive_part" else np.inf)

    records, errors = [], []
    names = ("james_stein", "positive_part", "harmonic")
    for name, p, norm in product(names, (3, 5, 10, 100), (0.0, 1.0, 2.0, 5.0, 10.0, 30.0)):
        (r2, prob), (r2_up, prob_up) = (radial(q, norm, 1.0, kink2=p - 2) for q in (p, p + 2))
        if name == "james_stein":
            value = float(p - (p - 2) * mp.hyp1f1(1, p / 2, -(norm**2) / 2))
        elif name == "positive_part":
            value = prob @ np.where(r2 < p - 2, r2 - p, p - (p - 2) ** 2 / r2)
        else:
            ratio = special.gammainc(p / 2, r2 / 2) / special.gammainc(p / 2 - 1, r2 / 2)
            s = (p - 2) * ratio / r2
            value = prob @ (p - r2 * s**2 - 2 * (p - 2 - r2 * s))
        cross = prob_up @ (1 - amount(name, p, r2_up))
        errors.append(
            prob @ (r2 * (1 - amount(name, p, r2)) ** 2) + norm**2 * (1 - 2 * cross) - value
        )
        records.append({"estimator": name, "p": p, "v": 1.0, "norm_mu": norm, "value": value})
    return {
        "definition": "value = E|estimate - mu|^2 for X ~ N_p(mu, I), shrinking towards 0",
        "method": "closed form (James-Stein); quadrature of Stein's unbiased risk estimate",
        "cross_check": {
            "method": "quadrature of the expanded loss itself",
            "max_absolute_difference": agree(errors, 1e-9),
        },
        "records": records,
    }


def pseudo_marginal(p: int, r2: Array, v: float) -> Array:
    """Equations (49) and (50)."""
    outside = ((p - 2) / (np.e * np.maximum(r2, (p - 2) * v))) ** (p / 2 - 1)
    return np.where(r2 >= (p - 2) * v, outside, v ** (1 - p / 2) * np.exp(-r2 / (2 * v)))


def pseudo_marginal_mass() -> Record:
    """The total mass of the pseudo-Bayes forecast of Section 7, which is not 1."""
    records, refinement, scores = [], [], []
    for p, vy, cx in product((3, 5, 9), (0.2, 1.0), (0.0, 0.5, 1.0, 2.0)):
        vw, at_x = vy / (1 + vy), pseudo_marginal(p, p * cx**2, 1.0)
        grids = (radial(p, cx * p**0.5, 1 - vw, n, (p - 2) * vw) for n in (16, 32))
        rough, value = (float(prob @ pseudo_marginal(p, r2, vw) / at_x) for r2, prob in grids)
        w = (vy * cx + RNG.normal(cx, (1 + vy) ** 0.5, (DRAWS, p))) / (1 + vy)
        scores.append(z_score(pseudo_marginal(p, (w**2).sum(1), vw) / at_x, value))
        refinement.append(rough - value)
        records.append({"p": p, "v_x": 1.0, "v_y": vy, "cx": cx, "value": value})
    return {
        "definition": "value = integral over y of p_S(y|x), equation (51), at x = cx ones",
        "method": "radial quadrature; under p_U, W ~ N(x, (v_x - v_w) I)",
        "cross_check": {
            "max_change_on_refining_the_quadrature": agree(refinement, 1e-10),
            "max_monte_carlo_z_score": agree(scores, 4),
            "monte_carlo_draws": DRAWS,
        },
        "records": records,
    }


# ---------------------------------------------------------------- minimax values


def bounded_mean_risk(m: float) -> Risk:
    """Risk of the Bayes rule; t in [-1, 1] stands for theta = m t."""
    x = np.arange(-130, 131) / 10

    def risk(t: Array, atoms: Array, weights: Array) -> Array:
        joint = weights * np.exp(-((x[:, None] - m * atoms) ** 2) / 2)
        rule, theta = joint @ (m * atoms) / joint.sum(1), m * t[:, None]
        return ((rule - theta) ** 2 * np.exp(-((x - theta) ** 2) / 2)).sum(1) / (200 * np.pi) ** 0.5

    return risk


def next_trial_risk(n: int) -> Risk:
    """Risk of the Bayes rule; t in [-1, 1] stands for theta = (1 + t)/2."""
    x = np.arange(n + 1)

    def pmf(theta: Array) -> Array:
        return special.comb(n, x) * theta**x * (1 - theta) ** (n - x)

    def risk(t: Array, atoms: Array, weights: Array) -> Array:
        support, theta = (1 + atoms) / 2, (1 + t[:, None]) / 2
        q = (weights * support) @ pmf(support[:, None]) / (weights @ pmf(support[:, None]))
        loss = special.xlogy(theta, theta / q) + special.xlogy(1 - theta, (1 - theta) / (1 - q))
        return (pmf(theta) * loss).sum(1)

    return risk


def least_favourable(risk: Risk, size: int, centre: float, radius: float) -> Record:
    """Equalise the risk on a symmetric prior with `size` atoms, then bound the value both ways."""
    pairs, free = (size + 1) // 2, size // 2 - 1

    def unpack(u: Array) -> tuple[Array, Array]:
        t = np.r_[1, np.tanh(u[:free]), [0] * (size % 2)]
        w = np.exp(np.r_[0, u[free:]])
        atoms, weights = np.r_[-t, t[::-1][size % 2 :]], np.r_[w, w[::-1][size % 2 :]]
        return atoms, weights / weights.sum()

    def conditions(u: Array) -> Array:
        atoms, weights = unpack(u)
        # A complex step gives the derivative, which must vanish at each interior atom.
        slope = risk(atoms[1 : free + 1] + 1e-20j, atoms, weights).imag * 1e20
        return np.r_[np.diff(risk(atoms[:pairs], atoms, weights)), slope]

    u = np.r_[np.arctanh(np.linspace(1, -1, size)[1 : free + 1]), np.zeros(pairs - 1)]
    if u.size:
        u = optimize.minimize(
            lambda s: -unpack(s)[1] @ risk(unpack(s)[0], *unpack(s)), u, tol=1e-9
        ).x
        u = optimize.root(conditions, u, tol=1e-14).x
    atoms, weights = unpack(u)
    lower = float(weights @ risk(atoms, atoms, weights))
    upper = float(risk(np.r_[atoms, np.linspace(-1, 1, 20_001)], atoms, weights).max())
    return {
        "value": lower,
        "lower": lower - 1e-13,  # widened for rounding
        "upper": upper + 1e-13,
        "prior_atoms": (centre + radius * atoms).tolist(),
        "prior_weights": weights.tolist(),
    }


def solve(risk: Risk, centre: float, radius: float) -> tuple[Record, float]:
    """The smallest prior that closes the gap, and the shortfall of ascent over gridded priors."""
    candidates = (least_favourable(risk, size, centre, radius) for size in range(2, 12))
    with np.errstate(all="ignore"):  # too few atoms can give an undefined rule
        best = next(c for c in candidates if c["upper"] - c["lower"] < 1e-11)
    grid, weights = np.linspace(-1, 1, 41), np.full(41, 1 / 41)
    for _ in range(2000):
        values = risk(grid, grid, weights)
        bayes = weights @ values
        weights = special.softmax(np.log(weights + 1e-300) + 0.25 * values / bayes)
    agree([max(bayes - best["upper"], 0)], 1e-13)
    return best, best["value"] - bayes


def two_arm_regret(n: int) -> tuple[Record, float]:
    """Stoye's closed form, and its difference from a linear programme over all rules."""

    def regret(a: float) -> float:
        return float((2 * a - 1) * stats.binom.cdf(n - 1, 2 * n - 1, a))

    options = {"bounds": (0.5, 1), "options": {"xatol": 1e-12}}
    a = float(optimize.minimize_scalar(lambda a: -regret(a), **options).x)
    grid = np.r_[np.linspace(0, 1, 31), a, 1 - a]
    pmf, effect = (
        stats.binom.pmf(np.arange(n + 1), n, grid[:, None]),
        (grid - grid[:, None]).ravel(),
    )
    rows = np.c_[-effect[:, None] * np.kron(pmf, pmf), -np.ones(effect.size)]
    cost = np.eye(rows.shape[1])[-1]
    programme = optimize.linprog(cost, rows, -np.maximum(effect, 0), bounds=(0, 1))
    record = {"value": regret(a), "worst_case_means": [round(a, 7), round(1 - a, 7)]}
    return record, programme.fun - regret(a)


def minimax() -> Record:
    """The values of five classical minimax problems."""
    records, exact, ascent, programme = [], [], [], []
    for n in (1, 2, 5, 10, 100):
        value, alpha, x = 1 / (4 * (1 + n**0.5) ** 2), n**0.5 / 2, np.arange(n + 1)
        rule = (x + alpha) / (n + 2 * alpha)
        exact += [stats.binom.pmf(x, n, t) @ (rule - t) ** 2 - value for t in (0, 0.1, 0.5)]
        records.append({"problem": "binomial_squared_error", "n": n, "value": value})
    for m in (0.5, 1.0, 1.5, 2.0, 3.0):
        best, shortfall = solve(bounded_mean_risk(m), 0, m)
        if m <= 1.0567:
            integral = mp.quad(lambda z, m=m: mp.npdf(z) / mp.cosh(m * z), [-15, 0, 15])
            exact.append(float(m**2 * mp.exp(-(m**2) / 2) * integral) - best["value"])
        ascent.append(shortfall)
        records.append({"problem": "bounded_normal_mean", "m": m} | best)
    for n in (1, 2, 5, 10):
        best, shortfall = solve(next_trial_risk(n), 0.5, 0.5)
        exact += [best["value"] - np.log(1.25)] if n == 1 else []
        ascent.append(shortfall)
        records.append({"problem": "binomial_next_trial_kl", "n": n} | best)
    t = mp.findroot(lambda t: mp.ncdf(-t) - t * mp.npdf(t), 0.75)
    value, grid = float(t * mp.ncdf(-t)), np.linspace(0, 2, 2_000_001)
    exact.append(np.max(grid * special.ndtr(-grid)) - value)
    records.append(
        {"problem": "normal_regret", "sigma": 1.0, "value": value, "worst_effect": float(t)}
    )
    for n in (1, 2, 5, 10):
        best, difference = two_arm_regret(n)
        programme.append(difference)
        records.append({"problem": "two_arm_bernoulli_regret", "n": n} | best)
    return {
        "definition": {
            "binomial_squared_error": "X ~ Bin(n, theta); estimate theta in [0, 1]",
            "bounded_normal_mean": "X ~ N(theta, 1), |theta| <= m; squared error",
            "binomial_next_trial_kl": "X ~ Bin(n, theta); loss KL(Ber(theta) || Ber(q)) in nats",
            "normal_regret": "X ~ N(theta, sigma^2); regret |theta| for choosing the wrong sign",
            "two_arm_bernoulli_regret": "n trials per arm; randomised choice; regret in mean",
        },
        "method": "closed forms; otherwise lower is the Bayes risk of the stated prior and upper "
        "is the largest risk of its Bayes rule over its atoms and 20001 grid points",
        "cross_check": {
            "closed_forms_vs_direct_evaluation": agree(exact, 1e-12),
            "max_shortfall_of_ascent_over_41_point_priors": agree(ascent, 1e-3),
            "two_arm_vs_linear_programme": agree(programme, 1e-7),
        },
        "records": records,
    }


if __name__ == "__main__":
    families = (log_density, risk_reduction, quadratic_risk, pseudo_marginal_mass, minimax)
    text = json.dumps({family.__name__: family() for family in families}, indent=1, allow_nan=False)
    Path(__file__).with_name("reference.json").write_text(text + "\n")
