"""The models that can be fitted: two learners with some parameters fixed or tied, and priors."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import scipy

from gridnoise_gym.core import checks
from gridnoise_gym.core.checks import GridnoiseError
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.suites.two_stage.agents import (
    HYBRID_RANGES,
    PARAMETER_RANGES,
    SEPARATE_RANGES,
    Hybrid,
    SeparateWeights,
    SoftmaxLearner,
)

PARAMETERS = tuple(PARAMETER_RANGES)
RANGES = np.array(list(PARAMETER_RANGES.values()), float)
SEPARATE = "separate_weights"
MODELS = {"model_free": "w=0", "model_based": "w=1", "hybrid": "", SEPARATE: "alpha2=alpha1"}
# These parameters tell how model-based someone is. A report shows the first that a model has.
WEIGHTS = ("w", "beta_mb", "beta_mf")
PRIORS = (
    dict.fromkeys(("beta1", "beta2", "beta_mb", "beta_mf"), "gamma(1.2, 5)")
    | dict.fromkeys(("alpha1", "alpha2", "eligibility", "w"), "beta(1.1, 1.1)")
    | {"perseveration": "normal(0, 1)", "stickiness": "normal(0, 10)"}
)
_ONLY_MODEL_FREE = ("alpha1", "eligibility")  # these do nothing where w is 1, or beta_mf is 0
_PRIOR = re.compile(r"\s*(beta|gamma|normal)\s*\(([^,]+),([^,]+)\)\s*", re.IGNORECASE)


class Model(NamedTuple):
    """A model to fit: a `Hybrid` or a `SeparateWeights` in which parameters may be fixed or tied.

    Attributes:
        free: The names of the free parameters.
        source: For each of `PARAMETERS`, its place in `free`, or -1.
        fixed: For each of `PARAMETERS` that is not free, its value; NaN if it has no effect.
    """

    name: str
    free: tuple[str, ...]
    source: Array
    fixed: Array

    @property
    def names(self) -> tuple[str, ...]:
        """The names of all parameters of the model's learner, whether they are free or not."""
        return tuple(SEPARATE_RANGES if self.name.startswith(SEPARATE) else HYBRID_RANGES)

    def learner(self, parameters: Array) -> SoftmaxLearner:
        """Create the model's learner from one person's values of all `PARAMETERS`."""
        values = dict(zip(PARAMETERS, np.nan_to_num(parameters), strict=True))
        kind = SeparateWeights if self.name.startswith(SEPARATE) else Hybrid
        return kind(**{name: values[name] for name in self.names})

    @property
    def ranges(self) -> Array:
        """The lowest and the highest value of each free parameter."""
        return RANGES[[PARAMETERS.index(name) for name in self.free]].reshape(-1, 2)

    def natural(self, logits: Array) -> Array:
        """Convert the free parameters from the logit scale back to their own ranges."""
        return np.asarray(self.ranges[:, 0] + np.ptp(self.ranges, 1) * scipy.special.expit(logits))

    def parameters(self, free: Array) -> Array:
        """Expand each row of free parameters into all `PARAMETERS`, fixed and tied ones too."""
        return np.where(self.source < 0, self.fixed, free[:, self.source])


def read_model(text: str) -> Model:
    """Parse a model's description, such as "hybrid" or "hybrid:alpha2=alpha1,eligibility=1"."""
    if not isinstance(text, str):
        raise GridnoiseError(f"A model is a text such as 'hybrid', not {checks.shown(text)}.")
    base, _, rest = "".join(text.split()).partition(":")
    base = checks.choice("model", base.replace("-", "_"), MODELS)
    ranges = SEPARATE_RANGES if base == SEPARATE else HYBRID_RANGES
    fixed: dict[str, float] = {}
    tied: dict[str, str] = {}
    for constraint in [MODELS[base], *rest.split(",")]:
        if not constraint:
            continue
        name, _, value = constraint.partition("=")
        checks.known_keys("parameter", [name], ranges)
        if name in fixed or name in tied:
            raise GridnoiseError(f"The model {text!r} sets {name} twice.")
        if value in ranges:
            tied[name] = value
        else:
            fixed[name] = checks.number(name, _number(value), *ranges[name])
    for name, leader in tied.items():
        if leader in tied or ranges[name] != ranges[leader]:
            raise GridnoiseError(
                f"{name} cannot be tied to {leader}. That must be another parameter of the same "
                "range, which is not tied itself."
            )
    leaders = {name: tied.get(name, name) for name in PARAMETERS}
    only_plans = fixed.get(leaders["w"]) == 1 or fixed.get(leaders["beta_mf"]) == 0
    idle = _ONLY_MODEL_FREE if only_plans else ()
    acting = {leaders[name] for name in ranges if name not in idle}
    free = tuple(name for name in PARAMETERS if name in acting and name not in fixed)
    if not free:
        raise GridnoiseError(
            f"The model {text!r} has nothing to fit. Use two_stage_log_likelihood."
        )
    return Model(
        f"{base}:{rest}" if rest else base,
        free,
        np.array([free.index(each) if each in free else -1 for each in leaders.values()]),
        np.array([fixed.get(each, np.nan) for each in leaders.values()], float),
    )


def _number(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def normal_factors(mean: Array | float, variance: Array | float) -> Array:
    """Express a normal prior as the coefficients of its log density, for the search for parameters.

    The four coefficients multiply `log(x)`, `log(1 - x)`, `x` and `x ** 2`.
    """
    zero = np.zeros_like(mean, float)
    return np.stack([zero, zero, np.divide(mean, variance), np.divide(-0.5, variance)], axis=-1)


def read_priors(given: Mapping[str, str] | None) -> dict[str, Array]:
    """Parse the user's priors, and return the coefficients of each parameter's log density.

    A parameter for which the user gives none gets its default from `PRIORS`.
    """
    own = checks.mapping("priors", {} if given is None else given, "{'w': 'beta(2, 2)'}")
    checks.known_keys("parameter", own, PARAMETERS)
    return {name: _factors(name, text) for name, text in (PRIORS | own).items()}


def _factors(name: str, text: object) -> Array:
    """Parse a prior such as "beta(2, 2)" into the four coefficients of its log density."""
    found = _PRIOR.fullmatch(text) if isinstance(text, str) else None
    if not found:
        raise GridnoiseError(
            f"The prior of {name} must be a text such as 'beta(2, 2)', 'gamma(SHAPE, SCALE)' or "
            f"'normal(MEAN, SD)', not {checks.shown(text)}."
        )
    family, (low, high) = found[1].lower(), PARAMETER_RANGES[name]
    if (family != "normal" and low < 0) or (family == "beta" and high > 1):
        raise GridnoiseError(f"A {family} prior cannot cover {name}, from {low} to {high}.")
    # With a shape below 1 the density has no maximum.
    what = f"In the prior of {name}, the"
    first = checks.number(
        f"{what} first", _number(found[2]), -1e3 if family == "normal" else 1, 1e3
    )
    second = checks.number(
        f"{what} second", _number(found[3]), 1 if family == "beta" else 1e-3, 1e3
    )
    if family == "normal":
        return normal_factors(first, second**2)
    return np.array(
        [first - 1, second - 1, 0, 0] if family == "beta" else [first - 1, 0, -1 / second, 0]
    )
