"""Regressions whose unit is the person: of staying on the trial before, and on people's traits."""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd
import scipy

from gridnoise_gym.analysis.cells import meaning, plain
from gridnoise_gym.analysis.reading import OTHER, other_columns, refuse, some_names
from gridnoise_gym.analysis.traits import is_blank
from gridnoise_gym.checks import GridnoiseError
from gridnoise_gym.kernels.jit import Array

# Rewarded and common are +1, and the others -1, in the order of `CELLS`.
_TERMS = {
    "intercept": (1, 1, 1, 1),
    "reward": (1, 1, -1, -1),
    "transition": (1, -1, 1, -1),
    "reward x transition": (1, -1, -1, 1),
}


def traits_of(
    trials: pd.DataFrame, group: str | None, covariates: Sequence[str], cautions: list[str]
) -> pd.DataFrame:
    """Each person's group as text, and their covariates as numbers. It adds to `cautions`."""
    traits = pd.DataFrame(index=range(trials["person"].iloc[-1] + 1))
    for given in [*filter(None, [group]), *covariates]:
        found = [key for key in other_columns(trials) if plain(key[len(OTHER) :]) == plain(given)]
        found = [key for key in found if key == OTHER + given] or found
        if len(found) != 1 or found[0].removeprefix(OTHER) in traits:
            raise GridnoiseError(
                f"The data need one column {given!r} that has no role, for one --group or "
                "--covariate."
            )
        (key,) = found
        name, column = key.removeprefix(OTHER), trials[key]
        blanks = list(filter(is_blank, column.unique()))
        column = column.mask(column.isin(blanks))
        rows, by_person = trials.assign(**{key: column}), column.groupby(trials["person"])
        value = by_person.transform("first")
        refuse(rows, value.isna(), key, "Each person needs one. Or leave them out: --drop.")
        problem = "It must be the same in all of a person's rows. Select rows with --keep."
        refuse(rows, column.notna() & (column != value), key, problem)
        values = by_person.first()
        if given == group:
            values = values.map(lambda each: f"{each:g}" if isinstance(each, float) else str(each))
            levels = values.drop_duplicates()
            if len(alike := levels[levels.map(meaning).duplicated(keep=False)]):
                cautions.append(f"These count as different groups: {some_names(alike)}.")
        else:
            numbers = pd.to_numeric(value, errors="coerce")
            refuse(rows, numbers.isna(), key, "It must be a number. For words, use --group.")
            values = values.astype(float)
        if values.nunique() < 2:
            raise GridnoiseError(f"The data have the same {name!r} for everyone.")
        traits[name] = values
    return traits


def design_of(traits: pd.DataFrame) -> pd.DataFrame:
    """Covariates in standard deviations, and each group against the first in sorted order."""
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


def _check(design: Array) -> None:
    if len(design) <= design.shape[1] or np.linalg.matrix_rank(design) < design.shape[1]:
        raise GridnoiseError(
            "A regression needs more people than it has groups and covariates, and at least two. "
            "None of the covariates may follow from the others."
        )


def _table(terms: list[str], estimate: Array, error: Array, freedom: float) -> pd.DataFrame:
    half_width = scipy.special.stdtrit(freedom, 0.975) * error
    with np.errstate(divide="ignore", invalid="ignore"):
        p = 2 * scipy.special.stdtr(freedom, -abs(estimate / error))
    return pd.DataFrame(
        {"term": terms, "estimate": estimate, "std_error": error}
        | {"ci_low": estimate - half_width, "ci_high": estimate + half_width, "p": p}
    )


def stay_regression(stays: Array, pairs: Array, design: pd.DataFrame) -> pd.DataFrame:
    """The logistic regression of staying, with errors that are clustered by person.

    For a single person, the errors are the usual ones of independent pairs.
    """
    from statsmodels.genmod.families import Binomial
    from statsmodels.genmod.generalized_linear_model import GLM

    has_pairs = pairs.sum(axis=1) > 0
    stays, pairs, between = stays[has_pairs], pairs[has_pairs], design.to_numpy()[has_pairs]
    is_single = between.shape == (1, 1)
    if not is_single:
        _check(between)
    for column in between.T:
        for level in np.unique(column) if len(np.unique(column)) <= 2 else ():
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
        clusters = {"cov_type": "cluster", "cov_kwds": {"groups": person[used]}}
        fit = GLM(counts[used], rows[used], Binomial()).fit(**{} if is_single else clusters)
    terms = [
        " x ".join(part for part in (within, trait) if part != "intercept") or "intercept"
        for trait in design
        for within in _TERMS
    ]
    freedom = pairs.sum() - len(terms) if is_single else len(between) - between.shape[1]
    return _table(terms, fit.params, fit.bse, freedom)


def effects(values: pd.DataFrame, design: pd.DataFrame) -> pd.DataFrame:
    """Each column's linear regression on the traits, with errors that allow unequal variances."""
    from statsmodels.regression.linear_model import OLS

    tables = []
    for name, column in values.items():
        known = column.notna().to_numpy()
        between = design.to_numpy()[known]
        _check(between)
        with warnings.catch_warnings(action="ignore"):
            fit = OLS(column.to_numpy()[known], between).fit(cov_type="HC3")
        table = _table(list(design), fit.params, fit.bse, int(fit.df_resid))
        tables.append(table.assign(measure=name, n=len(between))[["measure", *table, "n"]])
    return pd.concat(tables, ignore_index=True)
