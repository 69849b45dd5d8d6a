"""The commands that name and run experiments."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.progress import Progress, TimeElapsedColumn

from gridnoise_gym import registry
from gridnoise_gym.cli.text import given, named_texts, plain_console, print_table
from gridnoise_gym.core import catalogue, checks

if TYPE_CHECKING:
    from pandas import DataFrame

    from gridnoise_gym.experiments.execution.runner import Estimate

app = typer.Typer()


@app.command()
def run(
    experiment: Annotated[
        str, typer.Argument(help="A built-in experiment, a TOML file, or a run's folder.")
    ],
    out: Annotated[Path | None, typer.Option(help="The folder; results/NAME by default.")] = None,
    agents: Annotated[int | None, typer.Option(help="The number of agents.")] = None,
    workers: Annotated[
        int | None, typer.Option(help="Jobs at once; one a core by default.")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="The seed of the whole run.")] = None,
    changes: Annotated[
        list[str] | None,
        typer.Option("--set", help="Replace a key of the file: KEY=VALUE, in TOML."),
    ] = None,
    executor: Annotated[str, typer.Option(help="local or ray.")] = "local",
    address: Annotated[str | None, typer.Option(help="A Ray cluster's address.")] = None,
    shard: Annotated[str | None, typer.Option(help="I/N: run only that share of the jobs.")] = None,
    device: Annotated[str, typer.Option(help="cpu, cuda or auto.")] = "cpu",
    allow_code_change: Annotated[
        bool, typer.Option("--allow-code-change", help="Go on with a run that other code began.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Count the jobs and estimate the time.")
    ] = False,
) -> None:
    """Run an experiment, and write its results and its report. Run it again to resume."""
    from gridnoise_gym.experiments import config, load_experiment
    from gridnoise_gym.experiments.execution import runner
    from gridnoise_gym.experiments.execution.shards import Shard
    from gridnoise_gym.experiments.execution.store import RunWriter, read_record
    from gridnoise_gym.experiments.loading import build_experiment, built_in_experiments
    from gridnoise_gym.report import write_report

    runner.check_executor(executor, address, workers)
    part = Shard.parse(shard)
    overrides = {
        key: config.parse_value(key, text) for key, text in named_texts("--set", changes).items()
    }
    overrides |= given(agents=agents, seed=seed)
    if experiment not in built_in_experiments() and Path(experiment).is_dir():
        loaded = build_experiment(read_record(Path(experiment))["config"] | overrides)
        loaded.check_agents()
        out = out or Path(experiment)
    else:
        loaded = load_experiment(experiment, **overrides)
    console, stem = plain_console(stderr=True), Path("results", Path(experiment).stem)
    out = out or RunWriter.first_free(stem, loaded, allow_code_change, console.print)
    if dry_run:
        if device != "cpu":
            raise checks.GridnoiseError("--dry-run times the CPU. Leave out --device.")
        _print_estimate(
            runner.estimate_run(loaded, out, shard, allow_code_change=allow_code_change), workers
        )
        return
    loaded = runner.on_device(loaded, device, executor, part)
    columns = *Progress.get_default_columns(), TimeElapsedColumn()
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as progress:
        bar = progress.add_task("Running", total=len(part.of(loaded.jobs())))
        tables = runner.run_experiment(
            loaded,
            out,
            workers,
            executor=executor,
            address=address,
            shard=shard,
            device=loaded.device,
            allow_code_change=allow_code_change,
            on_job=lambda job: progress.advance(bar),
        )
    if not tables:
        print(f"Shard {shard} is stored in {out}. The shard that ends last writes the report.")
        return
    page = write_report(loaded, tables, out, workers)
    _print_headline(loaded.headline(tables))
    print(f"\nReport: {page}")


def _print_headline(table: "DataFrame") -> None:
    """Print an experiment's main table, and the notes that explain its marks."""
    print_table(table)
    if notes := table.attrs.get("notes"):
        print("", *notes, sep="\n")


def _print_estimate(estimate: "Estimate", workers: int | None) -> None:
    from gridnoise_gym.kernels.threads import count_workers

    at_once = max(1, min(count_workers(workers), estimate.missing))
    print(f"Jobs: {estimate.jobs:,}, of which {estimate.missing:,} are still to do")
    print(
        f"Estimated time: about {_duration(estimate.core_seconds / at_once)} with {at_once} at "
        f"once, or {_duration(estimate.core_seconds)} on one core"
    )


def _duration(seconds: float) -> str:
    unit, size = ("h", 3600) if seconds >= 7200 else ("min", 60) if seconds >= 120 else ("s", 1)
    return f"{math.ceil(seconds / size):,} {unit}"


@app.command()
def report(
    folder: Annotated[Path, typer.Argument(help="The folder of a run.")],
    beside: Annotated[
        list[str] | None,
        typer.Option(help="Another run of the benchmark to show too, or 'baselines'. Repeatable."),
    ] = None,
) -> None:
    """Rebuild the tables and the report of a run from its stored jobs."""
    from gridnoise_gym.experiments import load_results
    from gridnoise_gym.experiments.execution.store import RunFolder
    from gridnoise_gym.report import write_report

    experiment, tables = load_results(folder)
    joint = experiment.beside(tables, beside) if beside else None
    RunFolder(folder).save_tables(tables, joint)
    page = write_report(experiment, joint or tables, folder, workers=None)
    _print_headline(experiment.headline(joint or tables))
    if beside:
        print(f"\nOnly this run's cells are compared. The tables are in {folder / 'beside-*.csv'}.")
    print(f"\nReport: {page}")


@app.command("list")
def list_names() -> None:
    """List the envs, the layouts, the experiments and the studies."""
    from gridnoise_gym.experiments.config import read_toml
    from gridnoise_gym.layouts import shipped_layouts

    print("Envs, each with its presets (NoisyLow is std=0.1, NoisyHigh is std=0.5)")
    for env_id, _, _ in registry.ENVS:
        print("  " + "  ".join(env_id.replace("Noisy", word) for word in registry.PRESETS))
    print("\nLayouts")
    built = {
        name: checks.imported(name, path).layout_names for name, path in registry.TASKS.items()
    }
    for task, names in (shipped_layouts() | {k: v for k, v in built.items() if v}).items():
        print(f"  {task}: {', '.join(names)}")
    print("\nExperiments (gridnoise show NAME prints one, to copy and edit)")
    for name, path in catalogue.built_in_files("experiments").items():
        print(f"  {name}: {read_toml(path)['title']}")
    print("\nStudies (gridnoise study show NAME prints one)")
    print(f"  {', '.join(catalogue.built_in_files('studies'))}")


@app.command()
def show(experiment: Annotated[str, typer.Argument(help="A built-in experiment.")]) -> None:
    """Print the file of a built-in experiment."""
    files = catalogue.built_in_files("experiments")
    print(files[checks.choice("experiment", experiment, files)].read_text("utf-8"), end="")
