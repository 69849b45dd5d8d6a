"""The headlines of the benchmark's report. They go by the figures as the main table shows them."""

from collections.abc import Sequence

import pandas as pd

from gridnoise_gym.learners.entries import READS_SOLVER
from gridnoise_gym.report import statistics
from gridnoise_gym.report.wording import listed
from gridnoise_gym.suites.benchmark.aggregates import OVERALL
from gridnoise_gym.suites.benchmark.experiment import NOT_LEARNING
from gridnoise_gym.suites.benchmark.standings import DIGITS

_ENOUGH_RUNS = 10  # for the bootstrap's intervals to be about as wide as they should


def findings(standings: pd.DataFrame, own: Sequence[str]) -> list[str]:
    """Return the report's headlines: who is ahead as far as the intervals show.

    They also say where the learners named in `own` stand.
    """
    rows = statistics.as_shown(standings, DIGITS)
    rows["score"] = statistics.with_bounds(standings, DIGITS)
    found = [_finding(rows, track, own) for track in main_tracks(standings)]
    if caution := _about_few_runs(rows[_is_ranked(rows["agent"])]):
        found.append(caution)
    return found


def is_script(names: pd.Series) -> pd.Series:
    """Return which of these learners' names stand for the scripted rule that learns nothing.

    A copy from another run counts too, although that run's name is added to it.
    """
    return names.str.startswith(NOT_LEARNING)


def reads_solver(names: pd.Series) -> pd.Series:
    """Return which of these names stand for learners that the solver teaches."""
    return names.str.contains(READS_SOLVER, regex=False)


def _is_ranked(names: pd.Series) -> pd.Series:
    return ~(is_script(names) | reads_solver(names))


def main_tracks(standings: pd.DataFrame) -> list[str]:
    """Return the names of the benchmark's tracks or cells that get a headline in its report.

    That is the overall track alone if `standings` has it, and otherwise all that it has.
    """
    tracks = list(standings["track"].cat.categories)
    return [OVERALL] if OVERALL in tracks else tracks


def where(track: str) -> str:
    """Return the opening words of a sentence about a track or a cell, such as "Overall"."""
    if track == OVERALL:
        return "Overall"
    return f"In the cell {track}" if "/" in track else f"On the track {track}"


def _finding(standings: pd.DataFrame, track: str, own: Sequence[str]) -> str:
    rows = standings[standings["track"] == track]
    rows = rows.sort_values("value", ascending=False, kind="stable")
    scripts, learners = rows[is_script(rows["agent"])], rows[_is_ranked(rows["agent"])]
    sentences = []
    if len(learners):
        sentences.append(_ahead(learners))
    if len(learners) > 1:
        sentences += [_place(name, learners) for name in learners["agent"] if name in own]
    if len(scripts):
        score = scripts["score"].iloc[0]
        script = f"the script, which learns nothing and is not ranked, scores {score}."
        sentences.append(script.capitalize() if sentences else script)
    for taught in rows[reads_solver(rows["agent"])].itertuples():
        sentences.append(f"{taught.agent} is not ranked, and scores {taught.score}.")
    if absent := [name for name in standings["agent"].unique() if name not in set(rows["agent"])]:
        sentences.append(f"There is no such score for {listed(absent)}.")
    return f"{where(track)}, {' '.join(sentences)}"


def _ahead(learners: pd.DataFrame) -> str:
    """Say which learner has the highest score, and whether it is a clear winner.

    The rows of `learners` must be sorted with the best first.
    """
    first, others = learners.iloc[0], learners.iloc[1:]
    name, score = first["agent"], first["score"]
    if others.empty:
        return f"{name} scores {score}."
    best = f"{first['value']:.{DIGITS}f}"
    if first["value"] <= 0:
        return f"no learner scores above random play: the highest score is {best}."
    tied = learners.loc[learners["value"] == first["value"], "agent"]
    if len(tied) > 1:
        return f"{listed(tied)} share the highest score, {best}."
    if pd.isna(first["ci_low"]):
        second = others.iloc[0]
        return (
            f"{name} has the highest score, {score}, from one run. The next is "
            f"{second['agent']} at {second['score']}."
        )
    if len(close := statistics.overlapping(others, first)):
        return (
            f"{name} has the highest score, {score}, but is no clear winner: its interval overlaps "
            f"with {listed(close['agent'] + ' at ' + close['score'])}."
        )
    return f"{name} scores highest: {score}."


def _place(name: str, learners: pd.DataFrame) -> str:
    """Say what one learner scores, and how many others score more or the same."""
    row = learners[learners["agent"] == name].iloc[0]
    if learners["value"].max() <= 0:  # a place among those that learned nothing would mislead
        return f"In this run, {name} scores {row['score']}."
    above, same = (learners["value"] > row["value"]).sum(), learners["value"] == row["value"]
    kind = "shared place" if same.sum() > 1 else "place"
    return f"In this run, {name} scores {row['score']} ({kind} {above + 1} of {len(learners)})."


def _about_few_runs(learners: pd.DataFrame) -> str:
    """Return a caution about learners with too few runs for a reliable interval, or "" for none."""
    sentences = []
    if len(single := learners.loc[learners["n"] == 1, "agent"].unique()):
        sentences.append(
            f"One run gives no interval, so more runs may change the result for {listed(single)}."
        )
    tracks = learners[~learners["track"].str.contains("/")]  # a cell's interval is Student's
    few = tracks[tracks["n"].between(2, _ENOUGH_RUNS - 1)].drop_duplicates("agent")
    counts = [f"{n} runs are too few for {listed(rows['agent'])}" for n, rows in few.groupby("n")]
    if counts:
        sentences.append(
            f"{'; '.join(counts)}: below {_ENOUGH_RUNS}, the intervals are too narrow."
        )
    return " ".join(sentences)
