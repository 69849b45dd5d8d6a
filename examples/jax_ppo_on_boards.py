"""Train PPO wholly in JAX on generated boards, replay them by regret, and score unseen ones.

Needs: pip install ".[jax]"
Usage: python examples/jax_ppo_on_boards.py [steps] [side]
"""

import sys
from typing import NamedTuple

import gymnasium as gym
import jax
import jax.numpy as jnp
import optax
from flax import linen as nn

import gridnoise_gym as gn
from gridnoise_gym.jax import evaluate, make, optimal_returns

STEPS = int(sys.argv[1]) if len(sys.argv) > 1 else 2_000_000
SIDE = int(sys.argv[2]) if len(sys.argv) > 2 else 9
N_ENVS, ROLLOUT, BATCH, WIDTH = 256, 16, 512, 128
DISCOUNT, LAMBDA, CLIP, ENTROPY = 0.98, 0.7, 0.2, 0.03
N_UPDATES = STEPS // (N_ENVS * ROLLOUT)

game = {"id": "PacmanNoisy-Mazes-v0", "size": (SIDE, SIDE), "food": 3, "slip": 0.2}
# The pool grows with the training, so that each board is played many times.
training, test = gn.board_split(gym.make(**game), STEPS // 1000, 24)
env, params = make(**game, boards=training, obs_type="egocentric")


class Network(nn.Module):
    @nn.compact
    def __call__(self, obs, masks):
        """Return the log-probability of each action, and the value."""
        hidden = obs.reshape(len(obs), -1).astype(jnp.float32)
        for _ in range(2):
            hidden = nn.relu(nn.LayerNorm()(nn.Dense(WIDTH)(hidden)))
        outputs = nn.Dense(5, kernel_init=nn.initializers.zeros)(hidden)
        return nn.log_softmax(jnp.where(masks, outputs[:, :4], -1e9)), outputs[:, 4]


class Episodes(NamedTuple):
    """The running episode of each env."""

    obs: jax.Array
    states: object
    places: jax.Array  # where its board is in the pool
    returns: jax.Array  # its rewards so far


network = Network()
rate = optax.linear_schedule(3e-3, 0, N_UPDATES * N_ENVS * ROLLOUT // BATCH)
optimiser = optax.chain(optax.clip_by_global_norm(0.5), optax.adam(rate, eps=1e-5))


def start(key, chances):
    """Start an episode in each env, on boards that are drawn with these chances."""
    places = jax.random.choice(key, len(chances), (N_ENVS,), p=chances)
    levels = jax.tree.map(lambda leaf: leaf[places], params.levels)
    obs, states = jax.vmap(env.reset_to_level, (None, 0, None))(key, levels, params)
    return Episodes(obs, states, places, jnp.zeros(N_ENVS))


def replay_chances(regrets):
    """Draw half of the boards in proportion to their regret, and the others uniformly."""
    weights = jnp.maximum(regrets, 1)
    return (weights / weights.sum() + 1 / len(weights)) / 2


def roll_out(key, weights, episodes, regrets, optima):
    """Play some steps, and update the regret of each board on which an episode ends."""
    chances = replay_chances(regrets)

    def advance(carry, key):
        (obs, states, places, returns), regrets = carry
        for_actions, for_steps, for_boards = jax.random.split(key, 3)
        masks = env.action_mask(states)
        log_probs, values = network.apply(weights, obs, masks)
        actions = jax.random.categorical(for_actions, log_probs)
        next_obs, states, rewards, _, info = jax.vmap(env.step_env, (0, 0, 0, None))(
            jax.random.split(for_steps, N_ENVS), states, actions, params
        )
        done, returns = info["terminated"] | info["truncated"], returns + rewards
        # A board's regret is its exact optimum minus a running mean of the agent's returns.
        regrets = regrets.at[places].add(0.2 * done * (optima[places] - returns - regrets[places]))
        episodes = jax.tree.map(
            lambda new, old: jax.vmap(jnp.where)(done, new, old),
            start(for_boards, chances),
            Episodes(next_obs, states, places, returns),
        )
        taken = log_probs[jnp.arange(N_ENVS), actions]
        return (episodes, regrets), (obs, masks, actions, taken, values, rewards / 500, done)

    def look_back(carry, step):
        (advantage, later), (value, reward, done) = carry, step
        advantage = reward + DISCOUNT * ~done * (later + LAMBDA * advantage) - value
        return (advantage, value), advantage

    keys = jax.random.split(key, ROLLOUT)
    (episodes, regrets), steps = jax.lax.scan(advance, (episodes, regrets), keys)
    last = network.apply(weights, episodes.obs, env.action_mask(episodes.states))[1]
    advantages = jax.lax.scan(look_back, (0 * last, last), steps[4:], reverse=True)[1]
    return episodes, regrets, (*steps[:4], advantages, advantages + steps[4])


def loss(weights, obs, masks, actions, old_log_probs, advantages, targets):
    log_probs, values = network.apply(weights, obs, masks)
    ratios = jnp.exp(log_probs[jnp.arange(BATCH), actions] - old_log_probs)
    advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
    gains = jnp.minimum(ratios * advantages, ratios.clip(1 - CLIP, 1 + CLIP) * advantages)
    entropies = -(jnp.exp(log_probs) * log_probs).sum(axis=1)
    return (0.5 * (values - targets) ** 2 - gains - ENTROPY * entropies).mean()


def learn(learner, batch):
    weights, moments = learner
    changes, moments = optimiser.update(jax.grad(loss)(weights, *batch), moments)
    return (optax.apply_updates(weights, changes), moments), None


@jax.jit
def train(key):
    optima = optimal_returns(env, params, params.levels)

    def update(carry, key):
        (learner, episodes, regrets), (for_play, for_order) = carry, jax.random.split(key)
        episodes, regrets, steps = roll_out(for_play, learner[0], episodes, regrets, optima)
        rows = jax.random.permutation(for_order, N_ENVS * ROLLOUT).reshape(-1, BATCH)
        batches = [each.reshape(-1, *each.shape[2:])[rows] for each in steps]
        return (jax.lax.scan(learn, learner, batches)[0], episodes, regrets), None

    for_boards, for_weights, for_updates = jax.random.split(key, 3)
    regrets = optima + 500  # At first the agent is taken to lose on every board.
    episodes = start(for_boards, replay_chances(regrets))
    weights = network.init(for_weights, episodes.obs, env.action_mask(episodes.states))
    first = (weights, optimiser.init(weights)), episodes, regrets
    (weights, _), _, regrets = jax.lax.scan(
        update, first, jax.random.split(for_updates, N_UPDATES)
    )[0]
    return weights, regrets


weights, regrets = train(jax.random.key(0))


@jax.jit
def policy(obs, masks):
    return jnp.exp(network.apply(weights, obs, masks)[0])


_, unseen = make(**game, boards=test, obs_type="egocentric")
scores = evaluate(policy, env, unseen)
print(f"On unseen boards: score {scores['score'].mean():.2f}, regret {scores['regret'].mean():.0f}")
