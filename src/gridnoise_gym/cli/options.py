"""The command-line options that several commands share."""

import functools
import inspect
import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from gridnoise_gym.cli.text import given, named_texts
from gridnoise_gym.core import checks
from gridnoise_gym.noise import FIELDS

Out = Annotated[Path | None, typer.Option(help="A new or empty folder; under results/ by default.")]

_ENV_OPTIONS = {name: (field.kind, field.help) for name, field in FIELDS.items()} | {
    "layout": (str, "A shipped name or a file."),
    "max_states": (int, "The most states to enumerate."),
    "arg": (list[str], "Any other argument, as NAME=VALUE."),
}
EnvId = Annotated[str, typer.Argument(help="An id from gridnoise list.")]


def with_env_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options that describe an env, such as the noise and the layout.

    The command receives their values as one dict, in its second parameter, `arguments`.
    """

    @functools.wraps(command)
    def run(**options: Any) -> None:
        of_env = {name: options.pop(name) for name in _ENV_OPTIONS}
        command(arguments=_env_arguments(**of_env), **options)

    env_id, _, *own = inspect.signature(command).parameters.values()
    added = [
        env_id.replace(
            name=name, default=None, annotation=Annotated[kind | None, typer.Option(help=text)]
        )
        for name, (kind, text) in _ENV_OPTIONS.items()
    ]
    vars(run)["__signature__"] = inspect.Signature([env_id, *added, *own])  # Typer reads this
    return run


def _env_arguments(arg: list[str] | None, **options: Any) -> dict[str, Any]:
    """Return an env's arguments from the options that were given and the pairs of `--arg`.

    A value of `--arg` is read as JSON if it can be, and otherwise as text.
    """
    values = given(**options)
    for name, value in named_texts("--arg", arg).items():
        if name in values:
            raise checks.GridnoiseError(f"{name} is given twice.")
        try:
            values[name] = json.loads(value)
        except (ValueError, RecursionError):
            values[name] = value
    return values
