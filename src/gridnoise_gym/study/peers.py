"""Reading the results of agents that played a study's envs, to compare them with its people."""

from pathlib import Path

import pandas as pd

from gridnoise_gym.core.checks import GridnoiseError
from gridnoise_gym.experiments import config
from gridnoise_gym.experiments.env_entries import make_env
from gridnoise_gym.experiments.execution.store import read_record
from gridnoise_gym.noise import CLEAN, columns_of
from gridnoise_gym.people.players import case_of
from gridnoise_gym.study.screens import Json

_NUMBERS = ["value", "ci_low", "ci_high", "n"]


def read_agents(folders: list[Path], study: Json) -> tuple[list[pd.DataFrame], list[str]]:
    """Read the final returns of the agents in these result folders, for a study's envs.

    Return the tables, in which the envs have the study's names, and a note on each env that was
    left out because the study does not have it.
    """
    ours = [(entry["env"]["name"], _identity(entry["env"])) for entry in study["envs"]]
    frames, notes = [], []
    seen: set[tuple[str, str]] = set()
    for folder in dict.fromkeys(folders):
        settings, summary = read_record(folder)["config"], _final_returns(folder)
        with config.within(str(folder / "run.json")):
            envs = config.each("envs", settings.get("envs"), config.table)
            theirs = {env.get("name"): _identity(env) for env in envs}
        matched = []
        for their_name, identity in theirs.items():
            # A name that looks like a formula has a "'" before it in the file.
            rows = summary[summary["env"].isin([their_name, f"'{their_name}"])]
            names = [name for name, other in ours if other == identity]
            matched += [_named(rows, name, f"{folder}, {their_name}", seen) for name in names]
            if not names:
                notes.append(f"Left out of {folder.name}: {their_name}, which is not in the study.")
        if not any(map(len, matched)):
            raise GridnoiseError(
                f"{folder} has no results in an env of this study. The task, its arguments, the "
                "time limit and the fields of the context that levels do not set must be the same."
            )
        frames += matched
    return frames, notes


def _named(rows: pd.DataFrame, env: str, origin: str, seen: set[tuple[str, str]]) -> pd.DataFrame:
    """Label each agent and protocol in a summary as a `player` of the study's env.

    If another folder has already used that label, the `origin` is added to it.
    """
    is_baseline = rows["protocol"].isin(["random", "optimal", "clean_optimal"])
    players = rows["protocol"].where(is_baseline, rows["agent"] + ", " + rows["protocol"])
    taken = players.map(lambda player: (env, player) in seen).astype(bool) & ~is_baseline
    players = players.where(~taken, players + f" ({origin})")
    seen.update((env, player) for player in players)
    return rows.assign(env=env, player=players)[[*case_of(rows), "player", "metric", *_NUMBERS]]


def _final_returns(folder: Path) -> pd.DataFrame:
    path = folder / "summary.csv"
    try:
        frame = pd.read_csv(path, dtype=str, keep_default_na=False)
        rows = frame.loc[frame["metric"] == "final_return"].astype({"protocol": str})
        numeric = (*columns_of(rows), *_NUMBERS)
        numbers = {name: rows[name].replace("", "nan").map(float) for name in numeric}
        return rows.assign(**numbers).astype({"n": int})
    except (OSError, ValueError, KeyError):
        raise GridnoiseError(
            f"{path} holds no final returns. Give the folder of a finished train-test "
            "experiment, such as zero-shot."
        ) from None


def _identity(entry: Json) -> tuple[object, ...]:
    """Return a key that is equal for two env entries if they give the same MDP at every level."""
    env = make_env(entry)
    task, context = env.get_wrapper_attr("task"), env.get_wrapper_attr("context")
    limit = env.spec.max_episode_steps if env.spec else None
    return task.identity, limit, context.replace(noise_seed=0, **CLEAN), entry.get("noise_seed")
