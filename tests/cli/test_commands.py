"""The commands that list and show experiments, and what every command does with bad input."""

import pytest
from helpers import gridnoise, gridnoise_process

from gridnoise_gym import env_ids
from gridnoise_gym.experiments import built_in_experiments, load_experiment


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "indoor-trainig"], "Did you mean 'indoor-training'"),
        (["run", "broken.toml"], "line 2"),
        (["run", "indoor-training", "--agents", "0"], "agents must be"),
        (["run", "indoor-training", "--workers", "0"], "workers must be"),
        (["run", "indoor-training", "--out", "broken.toml/below"], "Not a directory"),
        (["run", "indoor-training", "--set", "ronuds=2"], "Did you mean 'rounds'"),
        (["run", "indoor-training", "--set", "levels=[{std=}]"], "levels: this is not valid TOML"),
        (["run", "indoor-training", "--shard", "3/2"], "shard must be I/N"),
        (["run", "indoor-training", "--executor", "rai"], "Did you mean 'ray'"),
        (["run", "indoor-training", "--address", "auto"], "needs the executor 'ray'"),
        (["report", "nowhere"], "holds no run"),
        (["watch", "PacmanNoisy-v3", "--agent", "sarza"], "Did you mean 'sarsa'"),
        (["watch", "DSFNoisy-v0", "--agent", "dqn"], "needs discrete actions"),
        (["show", "nothing"], "Choose from"),
    ],
)
def test_the_command_reports_bad_input_in_a_line(arguments, message, tmp_path):
    (tmp_path / "broken.toml").write_text("agents = 3\nseed = \n")
    done = gridnoise(*arguments, cwd=tmp_path, check=False)
    assert done.returncode == 1
    assert message in done.stderr
    assert len(done.stderr.strip().splitlines()) == 1
    assert [path.name for path in tmp_path.iterdir()] == ["broken.toml"]


def test_a_new_process_reports_bad_input_in_the_same_line():
    """The other tests call the command in their own process, which must give the same result."""
    here, there = (run("run", "nothing", check=False) for run in (gridnoise, gridnoise_process))
    assert (there.returncode, there.stdout, there.stderr) == (1, here.stdout, here.stderr)


def test_list_names_everything():
    printed = gridnoise("list").stdout
    assert all(
        name in printed for name in [*env_ids(), *built_in_experiments(), "smallClassic", "v4"]
    )


@pytest.mark.parametrize("name", built_in_experiments())
def test_a_printed_experiment_is_the_built_in_one(name, tmp_path):
    (tmp_path / "copy.toml").write_text(gridnoise("show", name).stdout)
    assert load_experiment(tmp_path / "copy.toml").settings == load_experiment(name).settings
