"""How far apart two contexts of a task are, and which level gives a wanted jump probability."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import optimize, special

from gridnoise_gym.core import checks
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.kernels.weights import Z
from gridnoise_gym.mdp.export import in_chunks
from gridnoise_gym.mdp.model import EnvOrMDP, Variant, as_mdp
from gridnoise_gym.noise import FIELDS, LEVEL_FIELDS, ContextLike, Noise, as_changes


@dataclass(frozen=True)
class Distance:
    """Distances between the rows of two MDPs, over `MDP.live_rows()`.

    Attributes:
        mean_tv: The mean total variation, from 0 to 1.
        max_tv: The largest total variation.
        mean_kl: The mean of KL(first || second) in nats; infinite if it is in any row.
        max_kl: The largest KL divergence.
        tv: The total variation by `[state, action]`; NaN in rows that do not count.
        kl: The KL divergence, in the same form.
    """

    mean_tv: float
    max_tv: float
    mean_kl: float
    max_kl: float
    tv: Array = field(repr=False)
    kl: Array = field(repr=False)


def distance(
    env: EnvOrMDP, first: Variant | None, second: Variant | None = None, *, masked: bool = True
) -> Distance:
    """Return the distance between two contexts of one task, or two envs with the same states.

    Args:
        env: An env or an `MDP`.
        first: A `Noise`, or changes to the context of `env`; None for that context itself. Or
            another env: `distance(a, b)` is from `a` to `b`.
        second: The other side, in any of the forms of `first`.
        masked: Whether only legal actions count.
    """
    mdp, masked = as_mdp(env), checks.flag("masked", masked)
    if second is None and not (first is None or isinstance(first, Noise | Mapping)):
        first, second = None, first
    pair = mdp.beside(first), mdp.beside(second)
    ours, theirs = (each.dynamics() for each in pair)
    live = pair[0].live_rows(masked) | pair[1].live_rows(masked)
    states, actions = np.nonzero(live)
    tv, kl = np.full(live.shape, np.nan), np.full(live.shape, np.nan)
    for chunk in in_chunks(len(states), ours.n_targets + theirs.n_targets):
        pairs = states[chunk], actions[chunk]
        # Adding the two as real and imaginary parts aligns their sparse entries.
        both = ours.rows(*pairs) + 1j * theirs.rows(*pairs)
        both.sort_indices()  # so that the sums do not depend on which comes first
        p, q, starts = both.data.real, both.data.imag, both.indptr[:-1]
        tv[pairs] = np.add.reduceat(np.abs(p - q), starts) / 2
        kl[pairs] = np.add.reduceat(special.rel_entr(p, q), starts).clip(0)
    mean_tv, mean_kl = float(tv[live].mean()), float(kl[live].mean())
    return Distance(mean_tv, float(tv[live].max()), mean_kl, float(kl[live].max()), tv, kl)


def nominal_jump_probability(context: ContextLike) -> float:
    """Return the jump probability for many targets: `density * m / (1 + m)` for mean weight `m`."""
    noise = Noise(**as_changes(context))
    mean_weight = np.abs(noise.mean + noise.std * Z.astype(float)).mean()
    return float(noise.density * mean_weight / (1 + mean_weight))


def find_level(
    jump_probability: float | None = None,
    vary: str = "mean",
    env: EnvOrMDP | None = None,
    *,
    total_variation: float | None = None,
    **fixed: Any,
) -> Noise:
    """Find the context with a given jump probability, or a given distance from the clean task.

    Args:
        jump_probability: The probability to match. Slips do not count as jumps.
        vary: The field to find: `"mean"`, `"std"`, `"slip"` or `"density"`.
        env: An env or an `MDP`, to match its `mean_jump_probability` rather than the nominal one.
        total_variation: In place of a jump probability: the `mean_tv` of `distance` from the clean
            task. It needs an `env`.
        **fixed: Values for other fields of the context, in place of the env's or the defaults.
    """
    by_distance = total_variation is not None
    if by_distance == (jump_probability is not None) or (by_distance and env is None):
        raise checks.GridnoiseError("Give either a jump_probability, or total_variation and env.")
    name = "total_variation" if by_distance else "jump_probability"
    wanted = checks.number(name, total_variation if by_distance else jump_probability, 0, 1)
    continuous = [field for field in LEVEL_FIELDS if FIELDS[field].kind is float]
    if checks.choice("vary", vary, continuous) in fixed:
        raise checks.GridnoiseError(
            f"{vary} is what is to be found. Vary another, or leave it out."
        )
    if vary == "slip" and not by_distance:
        raise checks.GridnoiseError("A slip is no jump. Give total_variation= and env= instead.")
    mdp = None if env is None else as_mdp(env)
    base, most = (mdp.context if mdp else Noise()).replace(**fixed), FIELDS[vary].values[1]

    @functools.cache
    def measure(level: float) -> float:
        noise = base.replace(**{vary: level})
        if not mdp:
            return nominal_jump_probability(noise)
        if by_distance:
            return distance(mdp, Noise(), noise).mean_tv
        return mdp.with_context(noise).mean_jump_probability

    low, high = measure(0), measure(most)
    if not low <= wanted <= high:
        raise checks.GridnoiseError(
            f"No {vary} gives the {name.replace('_', ' ')} {wanted:g}: "
            f"they give {low:.4g} to {high:.4g}."
        )
    # An env's rows turn noisy one by one as the density rises, so no density is exact.
    tolerance = 1e-4 if by_distance or (mdp and vary == "density") else 1e-12
    # A distance is slow to measure, and nearly linear in m / (1 + m) for a mean or a std of m.
    bend = by_distance and most > 1

    def level_at(x: float) -> float:
        return float(min(x / (1 - x), most)) if bend else x

    found = optimize.brentq(
        lambda x: measure(level_at(x)) - wanted,
        0,
        1 - 1 / (2 + most) if bend else most,
        xtol=1e-300,
        rtol=tolerance,
        maxiter=2000,
    )
    return base.replace(**{vary: level_at(found)})
