"""Store an offline data set in Minari, with the optimal action and the gap of every step.

It needs `pip install "minari[create,hdf5]"`. Minari keeps its data under `~/.minari`, or in the
folder that MINARI_DATASETS_PATH names.
"""

import gymnasium as gym
import minari
import numpy as np

import gridnoise_gym as gn

NAME, EPISODES, EPSILON = "gridnoise/pacman-graded-v0", 50, 0.2

env = gn.Oracle(gym.make("PacmanNoisy-Mazes-v0", slip=0.2, obs_type="egocentric"))
collector, rng = minari.DataCollector(env, record_infos=True), np.random.default_rng(0)

if NAME not in minari.list_local_datasets():
    for seed in range(EPISODES):
        (_, info), is_over = collector.reset(seed=seed), False
        while not is_over:
            action = info["optimal_q"].argmax()
            if rng.random() < EPSILON:
                action = rng.choice(info["action_mask"].nonzero()[0])
            _, _, terminated, truncated, info = collector.step(action)
            is_over = terminated or truncated
    collector.create_dataset(NAME, algorithm_name=f"The optimal policy with epsilon {EPSILON}")
collector.close()

# An episode has an info for its reset and one for each step, as it has for observations.
episodes = list(minari.load_dataset(NAME))
actions = np.concatenate([episode.actions for episode in episodes])
best = np.concatenate([episode.infos["optimal_q"][:-1].argmax(axis=1) for episode in episodes])
gaps = np.concatenate([episode.infos["gap"][1:] for episode in episodes])
print(f"{len(actions)} steps, of which {(actions != best).sum()} differ from the optimal action")
print(f"Their gaps cost {gaps.sum() / len(episodes):.1f} in an episode")
