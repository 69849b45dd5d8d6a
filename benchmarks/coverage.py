"""How often the 95% intervals of `--effects-on w` cover the truth, in simulated studies."""

import argparse
import time

import gymnasium as gym
import numpy as np
import pandas as pd
import scipy

import gridnoise_gym as gn
from gridnoise_gym.suites.two_stage.agents import HYBRID_RANGES
from gridnoise_gym.suites.two_stage.fitting import choices_of, fit_models
from gridnoise_gym.suites.two_stage.modelling import read_plan
from gridnoise_gym.suites.two_stage.regression import design_of

PARAMETERS, RANGES = list(HYBRID_RANGES), np.array(list(HYBRID_RANGES.values()))
LOW, WIDTH = RANGES[:, 0], np.ptp(RANGES, axis=1)
# People's logits are normal around Daw's medians. Their spreads are roughly those of the fits to
# the public data that the manual names.
MEDIANS = np.array([getattr(gn.Hybrid(), name) for name in PARAMETERS])
SPREADS = np.array([0.7, 0.5, 1.5, 1.5, 1.0, 0.035, 1.0])


def one_study(effect: float, people: int, trials: int, seed: list[int]) -> dict[str, float]:
    """Simulate two equal groups whose logits of `w` differ by `effect`, and fit them."""
    rng, env = np.random.default_rng(seed), gym.make("TwoStageNoisy-v0", trials=trials)
    is_second = np.arange(people) % 2
    logits = rng.normal(scipy.special.logit((MEDIANS - LOW) / WIDTH), SPREADS, (people, 7))
    logits[:, -1] += effect * is_second
    truths = LOW + WIDTH * scipy.special.expit(logits)
    learners = [gn.Hybrid(**dict(zip(PARAMETERS, own, strict=True))) for own in truths]
    played = pd.concat(
        gn.simulate_two_stage(env, learner, seed=int(rng.integers(2**31))).assign(subject=k)
        for k, learner in enumerate(learners)
    )
    # This is the fit of `analyze_two_stage`, whose other tables would take most of the time.
    design = design_of(pd.DataFrame({"group": is_second.astype(str)}))
    plan = read_plan(["hybrid"], None, None, 0, None, 0, workers=1, effects_on=["w"])
    choices = choices_of(played, 0.7)._replace(design=design)
    (fit,) = fit_models(choices, plan, [plan.method], lambda _: None).values()
    found, (low, high) = fit.effects.iloc[1], fit.intervals
    is_inside = (low <= truths) & (truths <= high)
    return {
        "covers the effect": found["low"] <= effect <= found["high"],
        "excludes 0": found["low"] > 0 or found["high"] < 0,
        "estimate": found["estimate"],
        "half width": (found["high"] - found["low"]) / 2,
        "converged": fit.settled,
    } | {f"covers a person's {name}": is_inside[:, k].mean() for k, name in enumerate(PARAMETERS)}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.coverage", description=__doc__)
    parser.add_argument("--effects", type=float, nargs="+", default=[0.0, 1.0], help="in logits")
    for name, default in {"studies": 125, "people": 40, "trials": 200, "seed": 0}.items():
        parser.add_argument(f"--{name}", type=int, default=default, help="default: %(default)s")
    options = parser.parse_args()
    for number, effect in enumerate(options.effects):
        began = time.process_time()
        studies = pd.DataFrame(
            one_study(effect, options.people, options.trials, [options.seed, number, study])
            for study in range(options.studies)
        )
        print(f"\nAn effect of {effect:g}, in {time.process_time() - began:.0f} CPU-seconds:")
        print(studies.astype(float).agg(["mean", "sem"]).T.round(3), flush=True)


if __name__ == "__main__":
    main()
