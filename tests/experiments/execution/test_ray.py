"""A real Ray on loopback, with neither dashboard nor usage reports."""

import json
import os

import pytest
from helpers import ROOT, contents_of, gridnoise_process, python

from gridnoise_gym.experiments import load_experiment, run_experiment
from gridnoise_gym.experiments.base import Job
from gridnoise_gym.experiments.execution import worker

FILE = """agents = 2
rounds = 2
exact_agents = 1
pictures = false
envs = ["PacmanNoisy-v3"]
levels = [{{ std = 0.1 }}]
learners = ["sarsa", {{ algorithm = "helpers.own_agents:Faulty", fuse = "{fuse}" }}]
"""
ENV = os.environ | {
    "PYTHONPATH": os.pathsep.join([str(ROOT / "tests"), os.environ.get("PYTHONPATH", "")]),
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # a process that joins keeps to loopback too
    "RAY_USAGE_STATS_ENABLED": "0",
}


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text(FILE.format(fuse=tmp_path / "fuse"))
    return path


def test_ray_loses_a_worker_and_gives_the_local_results(file, tmp_path):
    run_experiment(load_experiment(file), tmp_path / "local")
    (tmp_path / "fuse").write_text("die once")
    gridnoise_process(
        "run", file, "--executor", "ray", "--workers", 1, "--out", tmp_path / "ray", env=ENV
    )
    assert (tmp_path / "fuse.blown").exists()
    assert contents_of(tmp_path / "local").items() <= contents_of(tmp_path / "ray").items()


def test_ppo_on_a_vector_env_gives_the_local_results(file, tmp_path):
    changes = {"learners": [{"algorithm": "vector_ppo", "vector_envs": 4, "n_steps": 4}]}
    changes |= {"agents": 1}
    run_experiment(load_experiment(file, **changes), tmp_path / "local")
    on_ray = f"""
import sys
from gridnoise_gym.experiments import load_experiment, run_experiment
run_experiment(load_experiment(sys.argv[1], **{changes}), sys.argv[2], 1, executor="ray")
"""
    python("-c", on_ray, file, tmp_path / "ray", env=ENV)
    assert contents_of(tmp_path / "ray", "*.npz") == contents_of(tmp_path / "local", "*.npz") != {}


def test_a_run_joins_a_cluster_by_its_address(file, tmp_path):
    host = """
import subprocess, sys
from gridnoise_gym.experiments.execution.cluster import local_ray
with local_ray(2) as address:
    import ray
    print(address, sorted(ray._private.worker._global_node.all_processes), flush=True)
    subprocess.run([sys.executable, "-m", "gridnoise_gym", *sys.argv[1:], "--address", address])
"""
    (tmp_path / "fuse").write_text("raise")
    done = python("-c", host, "run", file, "--executor", "ray", "--out", tmp_path / "out", env=ENV)
    assert done.stdout.startswith("127.0.0.1:")
    assert "raylet" in done.stdout
    assert "'dashboard'" not in done.stdout
    assert "2 of 3 jobs failed, case1-agents0-0 with RuntimeError: no luck" in done.stderr
    assert "sarsa" in (tmp_path / "out/summary.csv").read_text()


def test_a_worker_with_other_code_refuses(file):
    request = json.loads(worker.request_for(load_experiment(file), Job(0, range(1))))
    assert "returns" in worker.outcome_of(worker.answer(json.dumps(request)))
    request["code"][0] = "other"
    assert "other code" in worker.outcome_of(worker.answer(json.dumps(request))).reason
