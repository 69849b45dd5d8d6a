"""The command `gridnoise watch`, which draws how an agent plays."""

from typing import Annotated, Any

import typer

from gridnoise_gym.cli import options
from gridnoise_gym.cli.envs import app


@app.command()
@options.with_env_options
def watch(
    env_id: options.EnvId,
    arguments: dict[str, Any],
    agent: Annotated[
        str | None,
        typer.Option(help="q_learning, sarsa, dqn, ppo, module:Class, random, optimal, or a file."),
    ] = None,
    stage: Annotated[
        list[int] | None,
        typer.Option(help="Look after this many episodes: 10, 100 and 1000 by default."),
    ] = None,
    train_clean: Annotated[
        bool, typer.Option("--train-clean", help="Train without the noise.")
    ] = False,
    seed: Annotated[int, typer.Option(help="Seeds the agent and its episodes.")] = 0,
    out: options.Out = None,
) -> None:
    """Draw an agent's episodes as a GIF and as heatmaps, and the random agent against noise."""
    from gridnoise_gym.suites.train_test.watch import watch

    print(f"Pictures: {watch(env_id, arguments, out, agent, stage, train_clean, seed)}")
