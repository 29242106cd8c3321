"""What sets lambda at each step: the soft actor-critic agent (Section 3.2), or a rule to compare it with."""

from collections import deque
from collections.abc import Callable
from typing import SupportsFloat

import gymnasium
import numpy as np
from stable_baselines3 import SAC
from stable_baselines3.common.logger import Logger


class Advantage(gymnasium.RewardWrapper):
    """Subtract a running mean from each reward. Otherwise the critics would spend most of a short run learning that
    mean, and the policy would follow their errors.

    If `scaled`, also divide by the recent spread. One update changes a score by so little that, unscaled, the agent
    would earn more from its entropy bonus by staying random.
    """

    def __init__(self, environment: gymnasium.Env, scaled: bool) -> None:
        super().__init__(environment)
        self.scaled = scaled
        self.mean: float | None = None
        self.recent: deque[float] = deque(maxlen=20)

    def reward(self, reward: SupportsFloat) -> float:
        before = float(reward) if self.mean is None else self.mean
        self.mean = 0.9 * before + 0.1 * float(reward)
        self.recent.append(advantage := float(reward) - before)
        return advantage / (float(np.mean(np.square(self.recent))) ** 0.5 + 1e-6) if self.scaled else advantage


def sac(environment: gymnasium.Env, steps: int, seed: int, scaled: bool = False) -> SAC:
    """An agent for a run of a few hundred `steps`. The library's defaults are meant for far longer runs."""
    agent = SAC(
        "MlpPolicy",
        Advantage(environment, scaled),
        learning_rate=3e-3,
        buffer_size=steps,
        learning_starts=min(16, steps // 4),  # lambda is random until then
        batch_size=64,
        gradient_steps=8 if scaled else 2,  # a clearer reward is worth fitting more closely
        gamma=0.8,
        tau=0.05,
        ent_coef=0.05,  # fixed: with less, the policy chases the noise of the rewards
        policy_kwargs={"net_arch": [32, 32]},
        seed=seed,
        device="cpu",
    )
    agent.set_logger(Logger(None, []))
    return agent


def step_function(
    balance: str | float, environment: gymnasium.Env, steps: int, seed: int, scaled: bool = False
) -> Callable[[], object]:
    """A function that takes the next step, with lambda set by "sac", drawn at "random", or fixed at a number."""
    if balance == "sac":
        agent = sac(environment, steps, seed, scaled)
        return lambda: agent.learn(1, reset_num_timesteps=False)
    rng = np.random.default_rng(seed)
    return lambda: environment.step(np.array([rng.uniform(-1, 1) if balance == "random" else balance]))
