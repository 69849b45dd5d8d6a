"""The two-stage tasks in a study: their tables in its export, and their part of its report."""

import pandas as pd

from gridnoise_gym.experiments.env_entries import has_own_noise, make_env
from gridnoise_gym.noise import level_columns
from gridnoise_gym.people.players import case_of, joined
from gridnoise_gym.report import statistics
from gridnoise_gym.report.page import Page
from gridnoise_gym.study.export import Case, cases, one_subject_a_game
from gridnoise_gym.study.records import Records
from gridnoise_gym.suites.two_stage.agents import ModelBased, ModelFree, simulate_two_stage
from gridnoise_gym.suites.two_stage.experiment import chose_better, visit_axis
from gridnoise_gym.suites.two_stage.report import add_players_visits
from gridnoise_gym.suites.two_stage.visits import analyze_two_stage_loca
from gridnoise_gym.tasks.two_stage import FIRST_STAGE, TwoStage, TwoStageLoCA

_SIMULATED = {"model-free": ModelFree, "model-based": ModelBased}
_RUNS = 1000


def export(records: Records) -> dict[str, pd.DataFrame]:
    """Return the tables of two-stage trials for a study's export, by name.

    Daw's task gets a table for each env and level, because its analysis would otherwise pool them.
    """
    tables = {
        f"two-stage-env{case.number}-{case.level_text('', '-')}": one_subject_a_game(_trials(case))
        for case in cases(records, TwoStage)
    }
    if parts := list(map(_loca_trials, cases(records, TwoStageLoCA))):
        tables["two-stage-loca"] = pd.concat(parts, ignore_index=True)
    return tables


def report(page: Page, records: Records) -> None:
    """Add a section to a study's report that compares two-stage LoCA players with two learners."""
    if found := list(cases(records, TwoStageLoCA)):
        people = analyze_two_stage_loca(export(records)["two-stage-loca"], copies="keep").summary
        agents = [_simulated(case, name) for case in found for name in _SIMULATED]
        add_players_visits(page, joined([people, *agents]))
        page.paragraph(f"The learners have their default settings, no practice and {_RUNS} runs.")


def _loca_trials(case: Case) -> pd.DataFrame:
    """Return the players' two-stage LoCA trials, with the first choice that was truly `better`."""
    trials = _trials(case)
    better = pd.Series(pd.NA, trials.index, "Int64")
    for (subject, game), own in trials.groupby(["subject", "game"]):
        # The player's own MDP is used, because its noise can reverse which choice is better.
        env = make_env(case.env, noise_seed=case.noise_seeds[subject, game])
        by_trial = simulate_two_stage(env, ModelFree(), own_noise=False)["better"].to_numpy()
        better[own.index] = by_trial[own["trial"].to_numpy(int) - 1]
    return trials.assign(better=better.mask(better < 0))


def _trials(case: Case) -> pd.DataFrame:
    """Join a study's two-stage steps into a row for each trial.

    A stage that was skipped or missed has empty cells.
    """
    steps, key = case.steps.astype({"action": "Int64"}), ["subject", "game", "trial"]
    is_first = steps["state"] == FIRST_STAGE
    is_timed = "missed" in steps and steps["missed"].notna().any()
    if is_timed:  # the server took the steps that were missed, and nobody saw what they gave
        for column in ("action", "reward", "jumped"):
            steps[column] = steps[column].mask(steps["missed"] == 1)
    first = steps.loc[is_first, [*key, "action", "response_ms", "jumped"]].rename(
        columns={"action": "choice1", "response_ms": "response1_ms"}
    )
    second = steps[~is_first].drop(columns="jumped")
    trials = second.rename(columns={"action": "choice2", "response_ms": "response2_ms"}).merge(
        first.astype({"jumped": "Int64"}), "left", key
    )
    trials["state"] -= 1
    if is_timed:
        trials["state"] = trials["state"].mask(trials["choice1"].isna())
    trials["common"] = (trials["choice1"] == trials["state"]).astype("Int64")
    own = ["trial", "phase", "choice1", "state", "choice2", "reward", "common", "jumped"]
    own += ["response1_ms", "response2_ms"]
    if is_timed:
        own.append("missed")
    return trials[["subject", "source", "game", *case_of(trials), *own]]


def _simulated(case: Case, name: str) -> pd.DataFrame:
    """Simulate the named learner in a study's two-stage LoCA env, at one noise level.

    Return a table of its mean reward and its share of better first choices at each trial.
    """
    trials = simulate_two_stage(
        make_env(case.env), _SIMULATED[name](), _RUNS, own_noise=has_own_noise(case.env)
    )
    phases = trials["phase"].to_numpy()[: len(trials) // _RUNS]
    labels = {"env": case.env["name"]} | level_columns([case.level])[0]
    metrics = {"p_better": chose_better(trials), "reward": trials["reward"].to_numpy()}
    return statistics.summarise_all(
        {metric: values.reshape(_RUNS, -1) for metric, values in metrics.items()},
        [labels | {"player": name}],
        visit_axis(phases),
    )
