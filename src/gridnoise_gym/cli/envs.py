"""`gridnoise solve` and `gridnoise review`. Suites add other commands about an env to `app`."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from gridnoise_gym import registry
from gridnoise_gym.cli import options
from gridnoise_gym.core import checks
from gridnoise_gym.noise import Noise

app = typer.Typer()
_REVIEWED = 100  # boards, unless the user names others


@app.command()
@options.with_env_options
def solve(env_id: options.EnvId, arguments: dict[str, Any]) -> None:
    """Print an env's states, its jump probability, its exact returns and its transfer regret."""
    from gridnoise_gym.experiments.conditions import find_own_code
    from gridnoise_gym.mdp.model import MDP
    from gridnoise_gym.mdp.transfer import transfer_regret

    find_own_code({"id": env_id} | arguments, Path())
    mdp = MDP.from_env(registry.make(env_id, arguments))
    best, random = mdp.solve(), mdp.evaluate(None)
    wins = mdp.evaluate(best.policy).win_probability
    print(f"Context           {mdp.context}")
    print(f"States            {mdp.n_states}")
    print(f"Targets           {mdp.n_targets}")
    print(f"Jump probability  {mdp.mean_jump_probability:.4g}")
    print(f"Optimal return    {best.value:.3f} (wins {wins:.1%})")
    if mdp.context != Noise():
        clean = transfer_regret(Noise(), mdp)
        clean.optimal, clean.random = best.value, random.value
        print(f"Clean-optimal     {clean.value:.3f} (the policy that is optimal without noise)")
        share = f"{clean.share:.1%} of optimal minus random"
        if math.isnan(clean.share):
            share = "no policy beats random play here"
        print(f"Transfer regret   {clean.regret:.3f} ({share})")
    print(f"Random return     {random.value:.3f} (wins {random.win_probability:.1%})")


@app.command()
@options.with_env_options
def review(
    env_id: options.EnvId,
    arguments: dict[str, Any],
    *,
    agent: Annotated[
        str, typer.Option(help="A saved agent's file, module:name to import one, or random.")
    ],
    boards: Annotated[
        str | None,
        typer.Option(help=f"As 3,5,8 or as 1000:1050. By default the env's first {_REVIEWED}."),
    ] = None,
    discount: Annotated[float, typer.Option(help="The weight of each later step.")] = 1.0,
    episodes: Annotated[
        int, typer.Option(help="On each board, for an agent that must be sampled.")
    ] = 1000,
    seed: Annotated[int, typer.Option(help="Seeds those episodes, and the film.")] = 0,
    states: Annotated[
        bool, typer.Option("--states", help="Also write states.csv, which may be large.")
    ] = False,
    workers: Annotated[int | None, typer.Option(help="Threads; by default all cores.")] = None,
    out: options.Out = None,
) -> None:
    """Show where an agent loses return to optimal play, on a page with maps and a film."""
    from gridnoise_gym.core.files import new_folder, write_csv
    from gridnoise_gym.experiments import trained
    from gridnoise_gym.experiments.conditions import find_own_code
    from gridnoise_gym.learners.entries import shown_name
    from gridnoise_gym.report.review import review
    from gridnoise_gym.tasks.boards import BoardTask

    folder, numbers = new_folder(out, "review"), None if boards is None else _read_boards(boards)
    find_own_code({"id": env_id} | arguments, Path())
    env = registry.make(env_id, trained.with_its_view(agent, arguments))
    if numbers is None and isinstance(task := env.get_wrapper_attr("task"), BoardTask):
        numbers = list(dict.fromkeys(map(int, task.boards[:_REVIEWED])))
    player = trained.trained_agent(agent, env)
    found = review(
        player, env, numbers, discount=discount, episodes=episodes, seed=seed, workers=workers
    )
    page = found.write(folder, f"A review of {shown_name(Path(agent).name, player)}")
    write_csv(page.with_name("boards.csv"), found.boards.reset_index())
    if states:
        write_csv(page.with_name("states.csv"), found.states)
    print(f"{found.verdict}\nReview: {page}")


def _read_boards(text: str) -> Sequence[int]:
    """Read the numbers of boards, given as a list with commas or as a range `FIRST:END`."""
    try:
        if ":" not in text:
            return [int(each) for each in text.split(",")]
        first, end = map(int, text.split(":"))
    except ValueError:
        raise checks.GridnoiseError(
            f"--boards takes numbers as 3,5,8, or a range as 1000:1050, which ends before 1050; "
            f"not {text!r}."
        ) from None
    return range(first, end)
