"""Monte Carlo tree search through `get_state` and `set_state`, beside the exact optimum."""

import math
from collections import defaultdict

import gymnasium as gym
import numpy as np

import gridnoise_gym as gn


def plan(model, state, generator, simulations=60, depth=10, exploration=300):
    """Return the action that UCT (Kocsis and Szepesvari 2006) prefers in a state."""
    visits, totals = defaultdict(int), defaultdict(float)
    for seed in generator.integers(2**63, size=simulations).tolist():
        model.set_state(state, seed=seed)  # without a new seed, the search would see the future
        node, path, ended = "root", [], False
        while len(path) < depth and not ended:
            legal = generator.permutation(np.flatnonzero(model.action_masks())).tolist()
            spread = math.log(1 + sum(visits[node, action] for action in legal))
            bounds = [
                totals[node, action] / n + exploration * math.sqrt(spread / n)
                if (n := visits[node, action])
                else math.inf
                for action in legal
            ]
            action = legal[bounds.index(max(bounds))]
            after, reward, ended, _, _ = model.step(action)
            path.append((node, action, reward))
            node = after
        to_come = 0.0
        for node, action, reward in reversed(path):
            to_come += reward
            visits[node, action] += 1
            totals[node, action] += to_come
    return max(range(model.action_space.n), key=lambda action: visits["root", action])


env = gym.make("PacmanNoisy-v3", obs_type="index", mean=1)
model = gym.make("PacmanNoisy-v3", obs_type="index", mean=1).unwrapped
generator, returns = np.random.default_rng(0), np.zeros(100)
for episode in range(len(returns)):
    env.reset(seed=episode)
    terminated = truncated = False
    while not (terminated or truncated):
        action = plan(model, env.unwrapped.get_state(), generator)
        _, reward, terminated, truncated, _ = env.step(action)
        returns[episode] += reward

mdp = gn.MDP.from_env(env)
print(f"MCTS {returns.mean():.0f}, with a standard error of {returns.std(ddof=1) / 10:.0f}")
print(f"Exact: optimal {mdp.solve().value:.0f}, random {mdp.evaluate(None).value:.0f}")
