"""Train and test levels for the evaluation protocols in section 2.5.3 of Bono (2022)."""

import itertools
from typing import NamedTuple

import numpy as np

from gridnoise_gym.core import checks
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.noise import MAX_LEVEL

SPLITS = (
    "interpolation",
    "combinatorial",
    "extrapolate_mean",
    "extrapolate_std",
    "extrapolate_both",
)


class Split(NamedTuple):
    """Levels to train on and levels to test on, as dicts of `mean` and `std`.

    No level is in both.
    """

    train: list[dict[str, float]]
    test: list[dict[str, float]]


def context_split(name: str, mean: float = 0.4, std: float = 0.4, points: int = 3) -> Split:
    """Return the levels of noise to train on and to test on, for one evaluation protocol.

    All protocols train on the same levels, in which one factor varies while the other is 0, so that
    one trained agent serves every test.

    Args:
        name: Where the tests lie. `"interpolation"`: halfway between neighbouring training levels.
            `"combinatorial"`: at a mean and a std that training had, but never together.
            `"extrapolate_mean"`, `"extrapolate_std"`, `"extrapolate_both"`: beyond training, up to
            twice its range, in those factors.
        mean: The largest mean in training.
        std: The largest std in training.
        points: How many evenly spaced values of each, from 0, training has.
    """
    checks.choice("split", name, SPLITS)
    last = checks.integer("points", points, 2, 100) - 1
    units = [
        checks.number(key, top, 1e-9, MAX_LEVEL / 2) / last
        for key, top in (("mean", mean), ("std", std))
    ]
    seen, beyond = np.arange(last + 1), np.arange(last + 1, 2 * last + 1)

    def on_axes(places: Array) -> list[tuple[float, float]]:
        return [(place, 0) for place in places] + [(0, place) for place in places if place]

    def levels(pairs: list[tuple[float, float]]) -> list[dict[str, float]]:
        return [
            {"mean": float(f"{m * units[0]:.12g}"), "std": float(f"{s * units[1]:.12g}")}
            for m, s in pairs
        ]

    test = {
        "interpolation": on_axes(seen[1:] - 0.5),
        "combinatorial": itertools.product(seen[1:], seen[1:]),
        "extrapolate_mean": itertools.product(beyond, seen),
        "extrapolate_std": itertools.product(seen, beyond),
        "extrapolate_both": itertools.product(beyond, beyond),
    }[name]
    return Split(levels(on_axes(seen)), levels(list(test)))
