"""How the learning rate changes. Each schedule gives the share of the recipe's rate at a moment of training."""

import math
from collections.abc import Callable

WARM_UP = 0.15  # share of a one-cycle schedule


def one_cycle(done: float) -> float:
    """When `done` of the training is over: a linear rise, then half a cosine."""
    if done < WARM_UP:
        return done / WARM_UP
    return (1 + math.cos(math.pi * (done - WARM_UP) / (1 - WARM_UP))) / 2


# The experts' published schedules, from the steps taken, the epochs done (a fraction) and the epochs in all.
SCHEDULES: dict[str, Callable[[int, float, int], float]] = {
    "hold, then fall": lambda step, epoch, epochs: min(1, (epochs - epoch) / (epochs - min(100, epochs / 2))),
    "triangles": lambda step, epoch, epochs: 1 - 0.99 * abs(step % 20_000 / 10_000 - 1),
    "cosine": lambda step, epoch, epochs: (1 + math.cos(math.pi * epoch / epochs)) / 2,
    "stairs": lambda step, epoch, epochs: 0.9 ** (epoch // 20),
}
