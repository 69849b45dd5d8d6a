"""Finding the trained agent that a command names: a saved file, or a path to import."""

import inspect
from pathlib import Path
from typing import Any

import gymnasium as gym

from gridnoise_gym.core import checks, own_code
from gridnoise_gym.learners import storage
from gridnoise_gym.learners.tabular_agents import RandomAgent, TabularAgent
from gridnoise_gym.tasks.base import CENTRED


def is_file(name: str) -> bool:
    """Return whether the name of an agent is meant as the path of a saved one."""
    return Path(name).is_file() or name.endswith((".npz", ".zip"))


def with_its_view(name: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """Complete an env's arguments with the observations that a saved agent learned on.

    They stay as they are if they name an `obs_type`, or if no file says which it was.
    """
    if "obs_type" in arguments or not is_file(name):
        return arguments
    kind, header = _kind_and_header(Path(name))
    try:
        if kind == storage.TABULAR:  # Its file has only the space, which shows indices by a count.
            has_indices = "n" in header["spaces"]["observations"]
            return arguments | ({"obs_type": "index"} if has_indices else {})
        obs_type, shape = header["spaces"]["obs_type"], header["spaces"]["shape"]
        radius = {"view_radius": shape[-1] // 2} if obs_type == CENTRED else {}
    except (LookupError, TypeError):
        raise storage.damaged(Path(name)) from None
    return {"obs_type": obs_type} | radius | arguments


def trained_agent(name: str, env: gym.Env[Any, Any]) -> Any:
    """Return the agent for `env` that a file, a `"module:name"` or the word `"random"` stands for.

    An imported class or function is called, with the env if it has a parameter that needs a value.
    """
    if is_file(name):
        return _saved_agent(Path(name), env)
    if name == "random":
        return RandomAgent(env)
    if ":" not in name:
        raise checks.GridnoiseError(
            f"The agent {name!r} is not a file, a path to import such as my_agents:agent, or the "
            "word random."
        )
    own_code.make_importable(name, Path())
    found = checks.imported("agent", name)
    is_maker: bool = inspect.isclass(found) or inspect.isfunction(found)
    if not is_maker:
        return found
    parameters = inspect.signature(found).parameters.values()
    named = (
        each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    )
    needed = [each.name for each in named if each.default is each.empty]
    if len(needed) > 1:
        raise checks.GridnoiseError(
            f"{name} needs the arguments {', '.join(needed)}, and can be given only the env. Name "
            "an agent, or a function of the env that returns one."
        )
    return found(env) if needed else found()


def _kind_and_header(path: Path) -> tuple[storage.Format, dict[str, Any]]:
    if path.suffix == ".zip":
        raise checks.GridnoiseError(
            f"{path} is no file of this package. For a model of Stable-Baselines3, load it in a "
            "module of your own, and name it as module:model."
        )
    return storage.read_any_agent(path)[:2]


def _saved_agent(path: Path, env: gym.Env[Any, Any]) -> Any:
    """Load a saved agent that fits an env. Of a population of DQNs, return the first."""
    kind, header = _kind_and_header(path)
    if kind == storage.TABULAR:
        return TabularAgent.load(path, env)
    if kind == storage.DQNS:
        from gridnoise_gym.deep import BatchedDQN

        return BatchedDQN.load(path, env).agent(0)
    from gridnoise_gym import sb3

    agent = getattr(sb3, kind.loader).load(path)
    found = {
        "obs_type": env.get_wrapper_attr("obs_type"),
        "shape": list(env.observation_space.shape or ()),
        "actions": int(gym.spaces.flatdim(env.action_space)),
    }
    storage.check_fit({key: header["spaces"][key] for key in found}, found)
    return agent
