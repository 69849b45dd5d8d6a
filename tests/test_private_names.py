"""The private names of libraries that the package uses, because no public one does the job.

Before raising a library's upper bound, read what these do in its new version.
"""

import inspect
import re
import tomllib

import gymnasium as gym
import numba
from helpers import ROOT
from numba.core import caching, cgutils, cpu, registry
from numba.extending import register_jitable


def assert_has(owner, names, user):
    missing = [name for name in names.split() if not hasattr(owner, name)]
    assert not missing, f"{user} uses {missing} of {owner!r}, which this version lacks."


def test_gymnasium():
    assert_has(gym.make("CartPole-v1"), "_max_episode_steps", "mdp/unwrap.py")
    assert_has(gym.spaces.Box(0, 1, (1,)), "_shape", "envs/vector.py")


def test_numba():
    @register_jitable
    def sample():
        pass

    cache, context = caching.FunctionCache(sample), registry.cpu_target.typing_context
    context.refresh()
    (template,) = context.resolve_value_type(sample).templates
    assert_has(numba.njit(sample), "_cache", "kernels/jit.py")
    assert_has(cpu.CPUTargetOptions, "_nrt", "kernels/jit.py")
    assert_has(cache, "_impl _py_func load_overload save_overload", "kernels/cache.py")
    assert_has(cache._impl, "check_cachable filename_base rebuild reduce", "kernels/cache.py")
    assert_has(template, "_impl_cache", "kernels/snapshots.py")
    assert_has(cgutils.ValueStructProxy, "_getvalue", "kernels/memory.py")


def test_ray():
    """This starts no Ray: without its guards, one would ask cloud providers where it is."""
    from ray._private import node, ray_constants, services

    user = "experiments/execution/cluster.py"
    assert_has(node.Node, "start_api_server", user)
    assert_has(ray_constants, "ENABLE_RAY_CLUSTER", user)
    assert "ray_constants.ENABLE_RAY_CLUSTER" in inspect.getsource(services)
    starts = [
        inspect.getsource(code).count("services.start_api_server(")
        for code in (node, node.Node.start_api_server)
    ]
    assert starts == [1, 1], f"Ray starts its dashboard in a way that {user} does not stop."


def test_uvicorn():
    from uvicorn.protocols.http.auto import AutoHTTPProtocol

    assert_has(AutoHTTPProtocol, "on_response_complete", "study/server.py")


def test_stable_baselines3():
    from stable_baselines3 import DQN

    model = DQN("MlpPolicy", "CartPole-v1", buffer_size=1, device="cpu")
    assert_has(model, "_last_obs _last_original_obs", "scoring/learned_on.py")
    assert_has(model, "_last_obs _n_updates _sample_action", "sb3/dqn.py")
    assert_has(model.policy, "_update_features_extractor", "sb3/dqn.py")
    assert_has(model.env, "_seeds _options _reset_seeds _reset_options", "sb3/vec_env.py")


def test_each_of_these_libraries_has_an_upper_bound():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    groups = project["dependencies"], *project["optional-dependencies"].values()
    bounded = {re.match(r"[\w-]+", each)[0] for group in groups for each in group if "<" in each}
    assert {"gymnasium", "numba", "ray", "uvicorn", "stable-baselines3"} <= bounded
