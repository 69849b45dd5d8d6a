"""Train rejax's PPO with many seeds at once, clean and under slips, with each one's exact regret.

Needs: pip install ".[jax]" rejax gymnax==0.0.9
Usage: python examples/rejax_seeds.py [steps] [seeds]
"""

import sys
from functools import partial

import jax
from rejax import PPO

from gridnoise_gym.jax import evaluate, make, stack_params

STEPS = int(sys.argv[1]) if len(sys.argv) > 1 else 2**19
SEEDS = int(sys.argv[2]) if len(sys.argv) > 2 else 4
SLIPS = [0.0, 0.2]

env, params = make("PacmanNoisy-v3", obs_type="egocentric", view_radius=2)
contexts = stack_params(env, [{"slip": slip} for slip in SLIPS])
ppo = PPO.create(
    env=env,
    env_params=params,
    total_timesteps=STEPS,
    eval_freq=STEPS,
    learning_rate=3e-3,
    gamma=0.95,
    num_steps=16,
    num_epochs=2,
    num_minibatches=4,
    normalize_rewards=True,
).replace(eval_callback=lambda *_: ())  # exact answers replace rejax's test episodes


def train(params, key):
    return ppo.replace(env_params=params).train(key)[0].actor_ts.params


def pick(tree, *place):
    return jax.tree.map(lambda leaf: leaf[place], tree)


@jax.jit
def probabilities(weights, obs, masks):
    """rejax's PPO acts by chance, and ignores the masks."""
    return ppo.actor.apply(weights, obs, method="_action_dist").probs


keys = jax.random.split(jax.random.key(0), SEEDS)
weights = jax.jit(jax.vmap(jax.vmap(train, (None, 0)), (0, None)))(contexts, keys)

for i, slip in enumerate(SLIPS):
    for seed in range(SEEDS):
        policy = partial(probabilities, pick(weights, i, seed))
        clean, slipping = (evaluate(policy, env, pick(contexts, j), masked=False) for j in (0, 1))
        print(
            f"Trained with slip {slip}, seed {seed}: "
            f"regret {clean.regret:.1f} when clean, {slipping.regret:.1f} under slips"
        )
