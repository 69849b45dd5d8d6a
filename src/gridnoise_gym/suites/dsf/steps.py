"""Reading people's steps in Dynamic Stocks and Flows, and checking that they add up."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from gridnoise_gym.core import checks
from gridnoise_gym.people.cells import plain
from gridnoise_gym.people.order import in_order, refuse_two_spellings
from gridnoise_gym.people.reading import SUBJECT_NAMES, Reader, Schema, quoted, refuse
from gridnoise_gym.people.repeats import copies_in, whole_people
from gridnoise_gym.people.sources import Data
from gridnoise_gym.tasks.dsf import CONDITIONS, MAX_DELAY

SCHEMA = Schema(
    {
        "subject": ("subject", "subjid", "participant"),
        "condition": ("condition", "version"),
        "step": ("step", "timestep"),
        "inflow": ("inflow", "envirinflow"),
        "outflow": ("outflow", "enviroutflow"),
        "flow": ("flow", "userinflow"),
        "user_outflow": ("useroutflow",),
        "level": ("level", "amountintank"),
        "goal": ("goal",),
        "jumped": ("jumped",),
    },
    required=("step", "inflow", "flow", "level", "goal"),
    texts=("subject", "condition"),
    also={
        "subject": SUBJECT_NAMES,
        "step": ("trial", "period", "timeperiod", "round", "t"),
        "inflow": ("envinflow", "environmentinflow", "environmentalinflow"),
        "outflow": ("envoutflow", "environmentoutflow", "environmentaloutflow"),
        "flow": ("userflow", "netflow"),
        "level": ("stock", "waterlevel", "tanklevel", "amount"),
        "goal": ("target", "goallevel", "targetlevel"),
    },
    events=("level",),
)
PERSON = ["condition", "subject"]
ROUNDING = 0.03  # the largest error in a sum of six values that are rounded to two decimals
MOST_FAULTS = 0.1  # the share of faulty rows beyond which a person is left out
_LONG_NAMES = {
    "linearincrease": "Lin+",
    "lineardecrease": "Lin-",
    "nonlinearincrease": "NonL+",
    "nonlineardecrease": "NonL-",
}


def read_steps(reader: Reader, data: Data, delay: int | Mapping[str, int] | None) -> pd.DataFrame:
    """Read people's DSF steps, and return the rows that can be scored, in order.

    Flows become net flows, and steps count from 1. Four columns are added: the level `before` the
    step, the condition's `delay`, the flow `acting` in the step, and `off_by`, which is the amount
    by which the row fails to add up.
    """
    steps = pd.concat([table.frame for table in reader.tables(data)], ignore_index=True)
    for role, default in {"condition": "own", "jumped": 0.0}.items():
        steps[role] = steps[role].fillna(default) if role in steps else default
    for role in SCHEMA.texts:
        refuse(steps, steps[role] == "", role, "Every row needs one.")
    refuse(steps, ~steps["jumped"].isin([0, 1]), "jumped", "It must be 1 or 0.")
    names = {given: _condition_name(given) for given in steps["condition"].unique()}
    steps["condition"] = steps["condition"].map(names)
    refuse_two_spellings(steps, "condition")
    for net, out in (("inflow", "outflow"), ("flow", "user_outflow")):
        if out in steps:  # of two fields, the unused one is often left blank
            is_unused = steps[net].isna() & (steps[out].fillna(0) != 0)
            if is_unused.any():
                reader.note_for_all(f"A blank {net} is 0 where there is a value for {out}.")
            steps[net] = steps[net].mask(is_unused, 0.0) - steps[out].fillna(0)
    steps = in_order(steps, PERSON, "step", reader)
    # Good players agree for long stretches, so only whole games count as copies.
    copies = copies_in(steps, ["flow", "level"], [whole_people], reader)
    steps = steps.drop(copies).reset_index(drop=True)
    steps["person"] = steps.groupby(PERSON).ngroup()
    steps["delay"] = steps["condition"].map(_delays(delay, list(names.values())))

    steps, is_start = _with_levels_before(steps)
    idle = steps["flow"].isna() & (steps["delay"] == 0) & (steps["change"].abs() <= ROUNDING)
    if idle.any():
        reader.note_for_all("A blank flow is 0 where the level shows that nothing was done.")
        steps.loc[idle, "flow"] = 0.0
    # With a delay, a file may hold each flow where it was commanded or where it took effect.
    commanded = _flows_before(steps, steps["delay"])
    is_late = _faults(steps, commanded) < _faults(steps, steps["flow"])
    steps["acting"] = commanded.where(is_late.to_numpy()[steps["person"]], steps["flow"])
    steps["off_by"] = steps["change"] - steps["acting"]
    _refuse_unnamed_delays(steps)

    scored = steps.dropna(subset=["off_by", "goal"]).reset_index(drop=True)
    lost = len(steps) - len(scored) - int(is_start.sum())
    reader.rows["of starting levels"] += int(is_start.sum())
    reader.rows["with a value or the step before missing"] += lost
    if scored.empty:
        raise checks.GridnoiseError(
            "The data have no row that can be scored. Each needs its flows, level and goal, and "
            "the step before it."
        )
    if lost > MOST_FAULTS * len(steps):
        reader.cautions.append(
            f"{lost:,} of {len(steps):,} rows lack a value or the step before, and are not scored."
        )
    return _with_errors_of_conditions(scored)


def _condition_name(given: str) -> str:
    short = {name.casefold(): name for name in CONDITIONS}
    return short.get(given.casefold()) or _LONG_NAMES.get(plain(given), given)


def _delays(delay: int | Mapping[str, int] | None, conditions: list[str]) -> dict[str, int]:
    """Check the user's `delay` option, and return the delay of each DSF condition."""
    own = [name for name in conditions if name not in CONDITIONS]
    given = delay if isinstance(delay, Mapping) else dict.fromkeys(own, delay or 0)
    named = {_condition_name(str(name)): steps for name, steps in given.items()}
    checks.known_keys("condition for delay", named, conditions)
    standard = {name: condition.delay for name, condition in CONDITIONS.items()}
    if named.keys() & standard or (delay and not named):
        raise checks.GridnoiseError("delay is for your own conditions. The nine have theirs.")
    return standard | {
        name: checks.integer("delay", named.get(name, 0), 0, MAX_DELAY) for name in own
    }


def _with_levels_before(steps: pd.DataFrame) -> tuple[pd.DataFrame, pd.Series]:
    """Add the level `before` each DSF step, and the `change` that the inflow does not explain.

    Also return a mask of the rows that only give a starting level.
    """
    is_first = steps["person"].diff() != 0
    is_idle = (steps[["inflow", "flow"]].fillna(0) == 0).all(axis=1)
    is_start = is_first & (steps["step"] == 0) & is_idle
    opens = is_first & (steps["step"] <= 1) & ~is_start
    before = steps["level"].shift().where(~is_first & (steps["step"].diff() == 1))
    standard = steps["condition"].map({name: each.start for name, each in CONDITIONS.items()})
    implied = steps["level"] - steps["inflow"] - steps["flow"]
    # A first flow that was only commanded has not moved the level yet.
    late = _faults(steps.assign(change=steps["level"] - before - steps["inflow"]), steps["flow"])
    waits = (steps["delay"] > 0) & (late.to_numpy()[steps["person"]] > MOST_FAULTS)
    implied = implied.mask(waits, steps["level"] - steps["inflow"])
    before = before.mask(opens, standard.astype(float).fillna(implied))
    shift = (1 - steps["step"]).where(opens, 0).groupby(steps["person"]).transform("first")
    change = steps["level"] - before - steps["inflow"]
    return steps.assign(step=steps["step"] + shift, before=before, change=change), is_start


def _flows_before(steps: pd.DataFrame, delay: int | pd.Series) -> pd.Series:
    """Return the flow that was commanded `delay` steps before each row, or 0 before step 1."""
    flows = steps.set_index(["person", "step"])["flow"]
    earlier = flows.reindex(pd.MultiIndex.from_arrays([steps["person"], steps["step"] - delay]))
    return pd.Series(earlier.to_numpy(), steps.index).mask(steps["step"] - delay < 1, 0.0)


def _faults(steps: pd.DataFrame, flows: pd.Series) -> pd.Series:
    """Return, for each person, the share of rows whose level does not follow from these flows."""
    off = (steps["change"] - flows).abs().where(steps["jumped"] == 0)
    return (off > ROUNDING).astype(float).where(off.notna()).groupby(steps["person"]).mean()


def _refuse_unnamed_delays(steps: pd.DataFrame) -> None:
    """Raise an error if a user's condition adds up only with a delay that they did not give."""
    for name, own in steps[~steps["condition"].isin(list(CONDITIONS))].groupby("condition"):
        if not _faults(own, own["acting"]).median() > MOST_FAULTS:
            continue
        for delay in range(1, min(MAX_DELAY, int(own["step"].max()) // 2) + 1):
            if _faults(own, _flows_before(own, delay)).median() <= MOST_FAULTS:
                unit = "steps" if delay > 1 else "step"
                raise checks.GridnoiseError(
                    f"The data of {name!r} add up only if a flow takes effect {delay} "
                    f"{unit} after its row. If so, give "
                    f"--delay {quoted(name, delay)}."
                )


def _with_errors_of_conditions(scored: pd.DataFrame) -> pd.DataFrame:
    """Record in `off_by` where a row's inflow or goal differs from its standard DSF condition."""
    scored.loc[scored["jumped"] == 1, "off_by"] = 0.0  # noise set the level, whatever the flows
    for name, own in scored.groupby("condition"):
        if known := CONDITIONS.get(name):
            inflows = known.inflow.take(own["step"].to_numpy(np.int64) - 1, mode="clip")
            off_by = own["off_by"]
            for error in (
                (own["inflow"] - inflows).abs() - known.inflow_noise,
                own["goal"] - known.goal,
            ):
                off_by = off_by.where(off_by.abs() > ROUNDING, error)
            scored.loc[own.index, "off_by"] = off_by
    return scored
