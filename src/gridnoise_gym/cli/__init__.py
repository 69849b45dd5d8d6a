"""The `gridnoise` command. Each command imports what it needs, so that `--help` is quick."""

import atexit
import gc
import io
import sys
import warnings
from typing import Annotated

import typer

from gridnoise_gym.cli import analyze, envs, experiments, study
from gridnoise_gym.core import catalogue, checks
from gridnoise_gym.core.version import __version__

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
app.add_typer(experiments.app)
app.add_typer(envs.app)
app.add_typer(analyze.app, name="analyze")
app.add_typer(study.play_app)
app.add_typer(study.app, name="study")
list(catalogue.modules("commands"))  # importing a suite's commands adds them


def _print_version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Gymnasium tasks with seeded noise on the transition function."""


def main() -> None:
    """Run the `gridnoise` command. Bad input ends it with a short message, and no traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # an ASCII terminal has no "±"
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    atexit.register(gc.freeze)  # or Python would search all of numba's objects for garbage
    try:
        app()
    except checks.GridnoiseError as error:
        sys.exit(f"Error: {error}")
    except MemoryError:
        sys.exit("Error: out of memory. Use fewer agents, or a smaller task.")
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        sys.exit(f"Error: {where}{error.strerror or error}")
