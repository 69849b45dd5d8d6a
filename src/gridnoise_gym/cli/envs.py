"""`gridnoise solve`. Suites add their own commands about a single env to `app`."""

import math
from pathlib import Path
from typing import Any

import typer

from gridnoise_gym import registry
from gridnoise_gym.cli import options
from gridnoise_gym.noise import Noise

app = typer.Typer()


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
