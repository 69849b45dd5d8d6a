"""Runs that are interrupted, fail, are split into shards, or use an agent of the user's."""

import contextlib
import dataclasses
import errno
import itertools
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time

import gymnasium as gym
import numpy as np
import pytest
from helpers import ROOT, assert_mean_is, contents_of, gridnoise

from gridnoise_gym import MDP, GridnoiseError
from gridnoise_gym.core.files import read_arrays
from gridnoise_gym.experiments import (
    JobsFailedError,
    estimate_run,
    load_experiment,
    load_results,
    run_experiment,
)
from gridnoise_gym.experiments.execution import store
from gridnoise_gym.experiments.execution.shards import Shard
from gridnoise_gym.experiments.execution.store import RunWriter
from gridnoise_gym.experiments.loading import build_experiment
from gridnoise_gym.learners import population
from gridnoise_gym.report import write_report

LONG = """agents = 600
rounds = 10
train_games = 300
pictures = false
envs = ["PacmanNoisy-v3"]
levels = [{ std = 0.1 }]
"""
SHORT = {
    "agents": 250,
    "rounds": 2,
    "pictures": {"stages": [20]},
    "envs": ["PacmanNoisy-v3"],
    "levels": [{"std": 0.1}],
}


def wait_for(condition):
    deadline = time.monotonic() + 240
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@contextlib.contextmanager
def started(*arguments):
    command = [sys.executable, "-m", "gridnoise_gym", "run", *map(str, arguments)]
    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # as in a terminal
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def test_a_killed_run_goes_on_and_ends_as_an_unbroken_one(tmp_path):
    file, out = tmp_path / "long.toml", tmp_path / "broken"
    file.write_text(LONG)
    experiment, stored = load_experiment(file), {}
    for how in (signal.SIGKILL, signal.SIGINT):
        with started(file, "--out", out, "--workers", 1) as process:
            wait_for(lambda known=stored: len(list(out.glob("jobs/*.npz"))) > len(known))
            process.send_signal(signal.SIGSTOP)
            before = contents_of(out)
            with pytest.raises(GridnoiseError, match="Another run is writing"):
                run_experiment(experiment, out)
            assert contents_of(out) == before
            process.send_signal(how)
            process.send_signal(signal.SIGCONT)
            assert "Traceback" not in process.communicate()[1]
            assert process.returncode != 0
        stored = {path: path.stat().st_mtime_ns for path in out.glob("jobs/*.npz")}
    assert 2 <= len(stored) < 12
    assert not (out / "summary.csv").exists()
    with pytest.raises(GridnoiseError, match="unfinished"):
        load_results(out)
    assert estimate_run(experiment, out)[:2] == (12, 12 - len(stored))

    (out / "jobs/.case0.partial").write_text("half a file")
    run_experiment(experiment, out)
    assert stored == {path: path.stat().st_mtime_ns for path in stored}
    run_experiment(experiment, tmp_path / "whole")
    assert contents_of(out) == contents_of(tmp_path / "whole")


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    run_experiment(build_experiment(SHORT), folder)
    return folder


@pytest.mark.parametrize("files_that_fit", [0, 3, 7])
def test_a_full_disk_loses_nothing(files_that_fit, unbroken, tmp_path, monkeypatch):
    room = iter(range(files_that_fit))

    def fsync(descriptor):
        if next(room, None) is None:
            os.ftruncate(descriptor, 10)
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        with pytest.raises(OSError, match="No space") as refusal:
            run_experiment(build_experiment(SHORT), tmp_path)
    assert refusal.value.filename.startswith(str(tmp_path))
    assert refusal.value.filename.endswith(("run.json", ".npz", ".csv"))
    kept = contents_of(tmp_path)
    assert len(kept) == files_that_fit
    assert kept.items() <= contents_of(unbroken).items()
    run_experiment(build_experiment(SHORT), tmp_path)
    assert contents_of(tmp_path) == contents_of(unbroken)


def test_a_damaged_job_is_named_and_computed_again(unbroken, tmp_path):
    shutil.copytree(unbroken, tmp_path, dirs_exist_ok=True)
    (tmp_path / "jobs/case0-agents50-99.npz").write_bytes(b"PK")
    with pytest.raises(GridnoiseError, match=r"agents50-99\.npz is damaged"):
        load_results(tmp_path)
    run_experiment(build_experiment(SHORT), tmp_path)
    assert contents_of(tmp_path) == contents_of(unbroken)


@pytest.mark.parametrize("first", [0, 1])
def test_shards_add_up_to_the_whole_run(first, unbroken, tmp_path):
    experiment = build_experiment(SHORT)
    shards = [f"{number}/3" for number in range(first, first + 3)]
    tables = [run_experiment(experiment, tmp_path, shard=shard) for shard in shards]
    assert [bool(each) for each in tables] == [False, False, True]
    assert contents_of(tmp_path) == contents_of(unbroken)


def test_shards_share_a_folder_only_with_the_others_of_their_split(tmp_path):
    experiment = build_experiment(SHORT)
    with RunWriter(tmp_path, experiment).writing(Shard(0, 2)):
        for shard in ("0/2", "2/2", "1/3", None):
            with pytest.raises(GridnoiseError, match="Another run"):
                run_experiment(experiment, tmp_path, shard=shard)
        run_experiment(experiment, tmp_path, shard="1/2")
    assert len(list(tmp_path.glob("jobs/*"))) == 2


@pytest.mark.usefixtures("shortcuts")
def test_shards_on_separate_disks_are_joined_by_report(unbroken, tmp_path):
    for number in (1, 2):
        run_experiment(build_experiment(SHORT), tmp_path / str(number), shard=f"{number}/2")
    shutil.copytree(tmp_path / "2/jobs", tmp_path / "1/jobs", dirs_exist_ok=True)
    assert "generalization" in gridnoise("report", tmp_path / "1").stdout
    joined = contents_of(tmp_path / "1")
    assert contents_of(unbroken).items() <= joined.items()
    assert b"data:image/gif" in joined["report.html"]


def test_a_job_copied_from_another_run_is_refused(tmp_path):
    run_experiment(build_experiment(SHORT), tmp_path / "ours", shard="0/2")
    run_experiment(build_experiment(SHORT | {"seed": 1}), tmp_path / "other", shard="1/2")
    shutil.copytree(tmp_path / "other/jobs", tmp_path / "ours/jobs", dirs_exist_ok=True)
    before = contents_of(tmp_path)
    for read in (load_results, lambda out: run_experiment(build_experiment(SHORT), out)):
        with pytest.raises(GridnoiseError, match="other settings or code"):
            read(tmp_path / "ours")
    assert contents_of(tmp_path) == before


def test_a_failing_population_does_not_stop_the_others(tmp_path, monkeypatch):
    new, calls = population.new_team, itertools.count()
    monkeypatch.setattr(population, "new_team", lambda *given: 1 / next(calls) and new(*given))
    with pytest.raises(JobsFailedError, match=r"1 of 5 jobs failed.*ZeroDivisionError"):
        run_experiment(build_experiment(SHORT), tmp_path, workers=1)
    assert len(list(tmp_path.glob("jobs/*"))) == 4


def test_an_id_of_this_process_keeps_its_noise_seed_and_its_jobs(tmp_path, monkeypatch):
    spec = gym.spec("PacmanNoisy-v2")
    fixed = dataclasses.replace(spec, id="Fixed-v0", kwargs=spec.kwargs | {"noise_seed": 7})
    monkeypatch.setitem(gym.registry, "Fixed-v0", fixed)
    envs = ["Fixed-v0", {"id": spec.id, "noise_seed": 7}, {"id": "Fixed-v0", "max_states": 1}]
    settings = SHORT | {"agents": 2, "exact_agents": 2, "envs": envs, "pictures": False}
    agents = run_experiment(build_experiment(settings), tmp_path)["agents"]
    by_id, by_entry, _ = (rows.drop(columns="env") for _, rows in agents.groupby("env", sort=False))
    assert by_id.to_numpy().tolist() == by_entry.to_numpy().tolist()
    with pytest.raises(GridnoiseError, match="would not know the id"):
        build_experiment(settings | {"learners": ["helpers.own_agents:FirstOpen"]}).check_agents()


def test_jobs_of_other_sizes_give_the_same_tables(unbroken, tmp_path, monkeypatch):
    experiment = build_experiment(SHORT)
    run_experiment(experiment, tmp_path, shard="0/2")
    monkeypatch.setattr(experiment, "agents_per_job", lambda case: 35)
    run_experiment(experiment, tmp_path)
    assert contents_of(unbroken, "*.csv") == contents_of(tmp_path, "*.csv")


def test_a_dry_run_counts_and_writes_nothing(tmp_path):
    printed = gridnoise("run", "zero-shot", "--dry-run", "--shard", "1/2", cwd=tmp_path).stdout
    assert "Jobs: 2, of which 2 are still to do" in printed
    assert re.search(r"Estimated time: about \d+ (s|min)", printed)
    own = build_experiment(SHORT | {"learners": ["helpers.own_agents:FirstOpen"]})
    assert estimate_run(own, tmp_path / "out").core_seconds > 0
    assert not any(tmp_path.iterdir())


def own_experiment(folder, *learners, **changes):
    """Loads a file that has its own copy of the agents' module beside it."""
    module = f"agents_{folder.name}"
    if not (folder / f"{module}.py").exists():
        shutil.copy(ROOT / "tests/helpers/own_agents.py", folder / f"{module}.py")
    learners = [
        "{" + ", ".join(f"{key} = {json.dumps(value)}" for key, value in each.items()) + "}"
        for each in learners
    ]
    text = f"""agents = 1\nrounds = 1\npictures = false\nenvs = ["PacmanNoisy-v3"]
        levels = [{{ mean = 0.3 }}]\nlearners = [{", ".join(learners)}]"""
    (folder / "mine.toml").write_text(text.replace("MODULE", module))
    return load_experiment(folder / "mine.toml", **changes)


def test_an_agent_beside_the_file_joins_and_gets_exact_figures(tmp_path):
    learner = {"algorithm": "MODULE:FirstOpen", "last": True}
    experiment = own_experiment(tmp_path, learner, rounds=20, test_games=100, exact_agents=1)
    tables = run_experiment(experiment, tmp_path / "out")
    mdp = MDP.from_env(gym.make("PacmanNoisy-v3", mean=0.3))
    exact = mdp.evaluate((mdp.action_mask * np.arange(1, 5)).argmax(axis=1)).value
    row = tables["agents"].set_index("protocol").loc["learnability"]
    assert (row["exact_return"], row["final_regret"]) == pytest.approx(
        (exact, mdp.solve().value - exact)
    )
    assert_mean_is(tables["curves"].query("protocol == 'learnability'")["value"], exact)

    (module,) = tmp_path.glob("*.py")
    module.write_text(module.read_text() + "\n# edited\n")
    with pytest.raises(JobsFailedError, match="a file was edited since"):
        run_experiment(experiment, tmp_path / "begun before the edit")
    with pytest.raises(GridnoiseError, match="an earlier version of your module"):
        run_experiment(build_experiment(experiment.settings), tmp_path / "out")
    module.unlink()
    assert "learnability" in gridnoise("report", tmp_path / "out").stdout


@pytest.mark.parametrize(
    ("learner", "message"),
    [
        ({"algorithm": "MODULE:Nobody"}, "cannot import"),
        ({"algorithm": "MODULE:FirstOpen", "lats": 1}, "Did you mean 'last'"),
        ({"algorithm": "MODULE:Faulty"}, "raised TypeError"),
        ({"algorithm": "MODULE:FirstOpen", "seed": 1}, "gives each agent"),
        ({"algorithm": "__main__:Mine"}, "Put its class in a module"),
        ({"algorithm": "MODULE:os"}, "not a class"),
    ],
)
def test_a_mistake_about_an_own_agent_is_refused_at_once(learner, message, tmp_path):
    with pytest.raises(GridnoiseError, match=message):
        own_experiment(tmp_path, learner)


@pytest.mark.parametrize(("fault", "reason"), [("raise", "no luck"), ("die", "status -9")])
def test_a_failing_job_is_reported_and_the_others_are_kept(fault, reason, tmp_path):
    fuse, out = tmp_path / "fuse", tmp_path / "out"
    faulty = {"algorithm": "MODULE:Faulty", "name": "faulty", "fuse": str(fuse)}
    experiment = own_experiment(tmp_path, faulty, {})
    fuse.write_text(fault)
    with pytest.raises(JobsFailedError, match=f"1 of 2 jobs failed.*{reason}") as caught:
        run_experiment(experiment, out, workers=1)
    assert list(caught.value.failures) == ["case0-agents0-0"]
    assert reason in (out / "failures/case0-agents0-0.txt").read_text()
    assert "q_learning" in (out / "summary.csv").read_text()
    assert "faulty" not in (out / "summary.csv").read_text()

    fuse.unlink()
    assert set(run_experiment(experiment, out)["summary"]["agent"]) == {"faulty", "q_learning"}
    assert not any(out.glob("failures/*"))


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_job_in_its_own_process_ends_with_the_run(how, tmp_path):
    def has_ended(pid):
        state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True)
        return state.stdout.strip()[:1] in ("", "Z")

    fuse, pid = tmp_path / "fuse", tmp_path / "fuse.pid"
    own_experiment(tmp_path, {"algorithm": "MODULE:Faulty", "fuse": str(fuse)})
    fuse.write_text("hang")
    with started(tmp_path / "mine.toml", "--out", tmp_path / "out") as process:
        wait_for(lambda: pid.exists() and pid.read_text())
        assert not has_ended(pid.read_text())
        process.send_signal(how)
        process.wait(60)
        wait_for(lambda: has_ended(pid.read_text()))


def test_no_flipped_bit_changes_what_an_archive_holds():
    data = (ROOT / "tests/samples/results-v1/loca/jobs/case0-agents0-1.npz").read_bytes()
    whole, refused = read_arrays(data), 0
    for bit in range(8 * len(data)):
        flipped = bytearray(data)
        flipped[bit // 8] ^= 1 << bit % 8
        arrays = read_arrays(bytes(flipped))
        refused += arrays is None
        if arrays is not None:
            np.testing.assert_equal(arrays, whole)
    assert whole
    assert refused > 4 * len(data)


def test_a_damaged_job_of_another_size_is_passed_over(unbroken, tmp_path):
    shutil.copytree(unbroken, tmp_path, dirs_exist_ok=True)
    (tmp_path / "jobs/case0-agents0-249.npz").write_bytes(b"PK")
    run_experiment(build_experiment(SHORT), tmp_path)
    assert contents_of(unbroken, "*.csv") == contents_of(tmp_path, "*.csv")


@pytest.mark.usefixtures("shortcuts")
def test_a_run_goes_on_after_an_upgrade_only_when_asked(unbroken, tmp_path, monkeypatch):
    experiment, folder = build_experiment(SHORT), tmp_path / "run"
    for version, shard in (("first", "0/3"), ("second", "1/3")):
        with monkeypatch.context() as patch:
            patch.setattr(store, "source_hash", lambda version=version: version)
            run_experiment(experiment, folder, shard=shard, allow_code_change=True)
    before = contents_of(folder)
    for refused in (load_results, lambda out: run_experiment(experiment, out)):
        with pytest.raises(GridnoiseError, match="--allow-code-change"):
            refused(folder)
    said = []
    assert RunWriter.first_free(folder, experiment, False, said.append) == tmp_path / "run-2"
    assert "upgraded or edited" in said[0]
    assert RunWriter.first_free(folder, experiment, True, said.append) == folder
    assert estimate_run(experiment, folder, allow_code_change=True).missing == 1
    assert contents_of(folder) == before

    run_experiment(experiment, folder, allow_code_change=True)
    tables = run_experiment(experiment, folder)
    assert contents_of(folder, "*.csv") == contents_of(unbroken, "*.csv")
    earlier = json.loads((folder / "run.json").read_text())["earlier_code"]
    assert {code["source_hash"]: code["jobs"] for code in earlier} == {
        "first": ["case0-agents0-49", "case0-agents150-199"],
        "second": ["case0-agents50-99", "case0-agents200-249"],
    }
    assert "earlier code computed: 4" in write_report(experiment, tables, folder).read_text()


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.ENOSYS])
def test_a_run_needs_no_locks(code, unbroken, tmp_path, monkeypatch):
    def refuse(*arguments):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr("fcntl.flock", refuse)
    (tmp_path / ".locks").mkdir()
    for left_by_a_kill in ("gate", "0-of-1"):
        (tmp_path / ".locks" / left_by_a_kill).touch()
    run_experiment(build_experiment(SHORT), tmp_path)
    assert contents_of(tmp_path) == contents_of(unbroken)


def test_no_thread_of_a_worker_reads_standard_input():
    """On Windows that would hang the loading of a library."""
    code = """
import os
from gridnoise_gym.experiments.execution import worker
worker.answer = lambda request: str(os.path.samestat(os.fstat(0), os.stat(os.devnull))).encode()
worker.serve()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], bufsize=0, **pipes) as process:
        process.stdin.write(b"request\n")
        assert process.stdout.read() == b"True"


def test_too_many_levels_are_refused_before_they_are_crossed():
    values = np.linspace(0, 1, 1000).tolist()
    with pytest.raises(GridnoiseError, match=r"1,000,000 combinations, and the limit is 100,000"):
        build_experiment(SHORT | {"levels": [{"mean": values, "std": values}]})


def test_code_on_threads_is_never_stored_under_the_hash_of_an_edit(tmp_path):
    module = tmp_path / "edited_learners.py"
    shutil.copy(ROOT / "tests/helpers/own_learners.py", module)
    learner = {"algorithm": "edited_learners:DoubleQ"}
    own_experiment(tmp_path, learner)
    module.write_text(module.read_text() + "\n# edited\n")
    with pytest.raises(GridnoiseError, match="edited after it was imported"):
        own_experiment(tmp_path, learner)


def test_two_folders_cannot_give_one_name_to_different_modules(tmp_path):
    def load(name, text):
        (tmp_path / name).mkdir()
        (tmp_path / name / "same_name.py").write_text(text)
        return own_experiment(tmp_path / name, {"algorithm": "same_name:FirstOpen"})

    code = (ROOT / "tests/helpers/own_agents.py").read_text()
    assert load("first", code).own_code(0) == load("copy", code).own_code(0)
    with pytest.raises(GridnoiseError, match="different modules named same_name"):
        load("other", code + "# another")
