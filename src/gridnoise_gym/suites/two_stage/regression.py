"""Regressions over people: of staying on the trial before, and of their measures on traits."""

import warnings

import numpy as np
import pandas as pd
import scipy

from gridnoise_gym.core.checks import GridnoiseError
from gridnoise_gym.kernels.jit import Array

# Rewarded and common are +1, and the others -1, in the order of `CELLS`.
_TERMS = {
    "intercept": (1, 1, 1, 1),
    "reward": (1, 1, -1, -1),
    "transition": (1, -1, 1, -1),
    "reward x transition": (1, -1, -1, 1),
}
# A standard error is not reported if it would be less than this share of its usual size.
_LEAST_ERROR = 0.5


def design_of(traits: pd.DataFrame) -> pd.DataFrame:
    """Build a regression's design matrix from people's groups and covariates.

    Covariates are standardised, and each group is contrasted with the first in sorted order.
    """
    design = pd.DataFrame({"intercept": 1.0}, traits.index)
    for name, values in traits.items():
        if pd.api.types.is_numeric_dtype(values):
            design[f"{name} (per SD)"] = (values - values.mean()) / values.std()
            continue
        sizes = values.value_counts().sort_index()
        if sizes.min() < 2:
            raise GridnoiseError(f"The group {sizes.idxmin()!r} has one person. Each needs two.")
        for level in sizes.index[1:]:
            design[f"{name} ({level} - {sizes.index[0]})"] = (values == level).astype(float)
    return design


def _leverage(design: Array) -> Array:
    return np.asarray((np.linalg.qr(design)[0] ** 2).sum(axis=1))


def _in_small_samples(design: Array, factors: Array) -> tuple[Array, Array]:
    """Return the bias and the degrees of freedom of each term's robust variance in a small sample.

    The variance is estimated as a sum of squared residuals times `factors`. The results are its
    expectation as a share of the true variance, and Satterthwaite's degrees of freedom, if all
    people vary alike. Both are small where a few people carry the term, because the fit then
    follows those people and leaves them little residual.
    """
    basis, leverage = np.linalg.qr(design)[0], _leverage(design)
    squares = np.linalg.pinv(design) ** 2
    weights = squares * factors
    expected = weights @ (1 - leverage)
    shared = [((basis.T * own @ basis) ** 2).sum() for own in weights]
    return expected / squares.sum(axis=1), expected**2 / (weights**2 @ (1 - 2 * leverage) + shared)


def _obstacle(design: pd.DataFrame) -> str:
    """Say why a regression on these people cannot give standard errors, or return "" if it can."""
    size, terms = design.shape
    if size <= terms or np.linalg.matrix_rank(design) < terms:
        return (
            "A regression needs more people than it has groups and covariates, and at least two. "
            "None of the covariates may follow from the others."
        )
    influence, leverage = np.linalg.pinv(design), _leverage(design.to_numpy())
    visible = _in_small_samples(design.to_numpy(), np.ones(size))[0] / (1 - terms / size)
    if leverage.max() > 1 - 1e-9 or visible.min() < _LEAST_ERROR**2:
        term = 1 + visible[1:].argmin()
        return (
            f"The effect of {design.columns[term]} rests on one person, "
            f"{design.index[abs(influence[term]).argmax()]!r}, so its error cannot be estimated. "
            "Leave out that covariate. If this person's value is only extreme, use its ranks."
        )
    return ""


def _table(
    terms: list[str],
    estimate: Array,
    error: Array,
    freedom: Array | float,
    share: Array | float = 1,
) -> pd.DataFrame:
    """Tabulate a regression's estimates with Student's 95% intervals and p-values.

    If the standard errors capture only a `share` of the true variance, both allow for that.
    """
    whole = error / np.sqrt(share)
    half_width = scipy.special.stdtrit(freedom, 0.975) * whole
    with np.errstate(divide="ignore", invalid="ignore"):
        p = 2 * scipy.special.stdtr(freedom, -abs(estimate / whole))
    return pd.DataFrame(
        {"term": terms, "estimate": estimate, "std_error": error}
        | {"ci_low": estimate - half_width, "ci_high": estimate + half_width, "p": p}
    )


def stay_regression(stays: Array, pairs: Array, design: pd.DataFrame) -> pd.DataFrame:
    """Fit the logistic regression of staying on the last trial's reward and transition.

    The standard errors are clustered by person.

    For a single person, the errors are the usual ones of independent pairs.
    """
    from statsmodels.genmod.families import Binomial
    from statsmodels.genmod.generalized_linear_model import GLM

    has_pairs = pairs.sum(axis=1) > 0
    stays, pairs, between = stays[has_pairs], pairs[has_pairs], design.to_numpy()[has_pairs]
    is_single = between.shape == (1, 1)
    if not is_single and (obstacle := _obstacle(design[has_pairs])):
        raise GridnoiseError(obstacle)
    for column in between.T:
        levels = np.unique(column)
        if len(levels) > 2:  # a covariate, and not a group
            continue
        for level in levels:
            own = column == level
            if not (stays[own].sum(axis=0) * (pairs - stays)[own].sum(axis=0)).all():
                raise GridnoiseError(
                    "The regression has no finite answer: after one kind of trial, a whole group "
                    "always stayed, or never did."
                )
    rows = np.kron(between, np.array(list(_TERMS.values())).T)
    used, person = pairs.ravel() > 0, np.arange(len(pairs)).repeat(4)
    counts = np.column_stack([stays.ravel(), (pairs - stays).ravel()])
    with warnings.catch_warnings(action="ignore"):  # about a perfect fit, which is no fault here
        clusters = {
            "cov_type": "cluster",
            "cov_kwds": {"groups": person[used], "use_correction": False},
        }
        fit = GLM(counts[used], rows[used], Binomial()).fit(**{} if is_single else clusters)
    terms = [
        " x ".join(part for part in (within, trait) if part != "intercept") or "intercept"
        for trait in design
        for within in _TERMS
    ]
    if is_single:
        return _table(terms, fit.params, fit.bse, pairs.sum() - len(terms))
    # The usual correction for small samples counts pairs of trials. The fit saw only their sums.
    people, total = len(between), pairs.sum()
    correction = people / (people - 1) * (total - 1) / (total - len(terms))
    share, freedom = np.repeat(_in_small_samples(between, np.full(people, correction)), 4, axis=1)
    return _table(terms, fit.params, fit.bse * np.sqrt(correction), freedom, share)


def effects(values: pd.DataFrame, design: pd.DataFrame) -> pd.DataFrame:
    """Regress each measure on people's groups and covariates, allowing unequal variances.

    If too few people have a measure, its rows are empty.
    """
    from statsmodels.regression.linear_model import OLS

    tables = []
    for name, column in values.items():
        known = column.notna().to_numpy()
        between = design.to_numpy()[known]
        unknown = np.full(design.shape[1], np.nan)
        table = _table(list(design), unknown, unknown, 1)
        if not _obstacle(design[known]):
            with warnings.catch_warnings(action="ignore"):
                fit = OLS(column.to_numpy()[known], between).fit(cov_type="HC3")
            _, freedom = _in_small_samples(between, (1 - _leverage(between)) ** -2)
            table = _table(list(design), fit.params, fit.bse, freedom)
        tables.append(table.assign(measure=name, n=len(between))[["measure", *table, "n"]])
    return pd.concat(tables, ignore_index=True)
