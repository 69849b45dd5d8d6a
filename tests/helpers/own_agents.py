"""Agents as users write them, some of them with faults."""

import contextlib
import copy
import os
import signal
import time
from pathlib import Path

import numpy as np


class FirstOpen:
    """Learns nothing, and takes the first open action; or the last."""

    obs_type = "index"

    def __init__(self, env, seed, last=False):
        np.random.RandomState(seed)  # takes 32 bits, as Stable-Baselines3 does
        self.seed, self.last = seed, last

    def learn(self, episodes):
        print("Some chatter on standard output")

    def predict(self, observations, action_masks):
        assert observations.ndim == 1
        order = np.arange(1, action_masks.shape[1] + 1)
        return (action_masks * (order if self.last else order[::-1])).argmax(axis=1)


class Faulty(FirstOpen):
    """While the file `fuse` exists, learning does what that file says. "die once" removes it."""

    def __init__(self, env, seed, fuse):
        super().__init__(env, seed)
        self.fuse = Path(fuse)

    def learn(self, episodes):
        fault = self.fuse.read_text() if self.fuse.exists() else ""
        if fault == "raise":
            raise RuntimeError("no luck")
        if fault == "hang":
            self.fuse.with_suffix(".pid").write_text(str(os.getpid()))
            time.sleep(600)
        if fault == "die once":
            self.fuse.rename(self.fuse.with_suffix(".blown"))
        if fault.startswith("die"):
            os.kill(os.getpid(), signal.SIGKILL)


class AnyLegal:
    """Plays at random, and tries every way to take more steps than it was given."""

    def __init__(self, env, seed):
        self.env, self.rng, self.steps = env, np.random.default_rng(seed), 0

    def learn(self, episodes):
        twin = copy.deepcopy(self.env.unwrapped)
        while True:
            with contextlib.suppress(Exception):
                twin.step(0)
                self.steps += 1

    def predict(self, observations, action_masks):
        return ((1 + self.rng.random(action_masks.shape)) * action_masks).argmax(axis=1)


class Northerly:
    """Takes the first legal action, and never takes a step to learn."""

    obs_type = "grid"

    def __init__(self, env=None, seed=0):
        pass

    def learn(self, total_timesteps):
        pass

    def predict(self, observations, action_masks):
        return action_masks.argmax(axis=1)


class Peeking(AnyLegal):
    def predict(self, observations):
        self.env.step(0)


class Eager(AnyLegal):
    def __init__(self, env, seed):
        super().__init__(env, seed)
        self.learn(1)


class Taped:
    """Has a memory in RecurrentPPO's shape. It counts steps, and reads actions off a tape."""

    def __init__(self, env=None, seed=0, tape=(0, 2, 2, 1, 3, 1, 2)):
        self.tape = np.array(tape) % (env.action_space.n if env else 4)

    def learn(self, episodes):
        pass

    def predict(self, observations, state=None, episode_start=None):
        steps = np.zeros(len(observations), int) if state is None else state[0][0, :, 0]
        steps = np.where(False if episode_start is None else episode_start, 0, steps)
        return self.tape[steps % len(self.tape)], ((steps + 1)[None, :, None],) * 2


class Batched:
    """Learns nothing in a vector env, but counts. It prefers its first legal action."""

    vector_envs = 8

    def __init__(self, env=None, seed=0):
        self.env, self.steps, self.episodes, self.slips = env, 0, 0, []
        if env is not None:
            env.reset(seed=seed)

    def learn(self, total_timesteps):
        for _ in range(total_timesteps // self.env.num_envs):
            _, _, terminated, truncated, info = self.env.step(np.zeros(self.env.num_envs, int))
            self.steps += self.env.num_envs
            self.episodes += (terminated | truncated).sum()
            self.slips.append(info.get("final_info", info)["slipped"].sum())

    def action_probabilities(self, observations, action_masks):
        tastes = (action_masks * 0.3 ** np.arange(action_masks.shape[1])).astype(np.float32)
        return tastes / tastes.sum(axis=1, keepdims=True)


class Waiting(FirstOpen):
    """Always walks north, even into a wall."""

    def predict(self, observations):
        return np.zeros(len(observations), int)
