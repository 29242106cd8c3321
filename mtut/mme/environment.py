"""The expert environment (Section 3.1, Figure 2). One step is one update of the experts and the gate."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any, NamedTuple

import gymnasium
import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Batch, Data

from mtut.batches import collate
from mtut.mme import losses
from mtut.mme.mixture import Mixture
from mtut.mme.rewards import REWARDS

Prepared = Sequence[Data]  # one labelled mesh, as the mixture prepares it and then as each expert does


class Lesson(NamedTuple):
    """What one step is given. With no `probe`, the gate and the reward use the `meshes`, as in the paper."""

    meshes: Sequence[Prepared]
    probe: Sequence[Prepared]
    rates: Sequence[float]  # for the optimiser's groups
    seed: int


class ExpertEnvironment(gymnasium.Env):
    """State: the batch's mean gate weights (J,). Action: lambda, from -1 to 1. Reward: one of `REWARDS`.

    The whole training is one episode, which never ends by itself. `reset` goes back to the weights that it began with.

    Args:
        lessons: Gives the lesson of each step, from its number.
        joint: Eq. 3.
        log: The `info` of the steps that led to the mixture's present weights. They are played back, not trained
            again, so a seeded agent comes to be just as it was then. Each new step is added.
    """

    def __init__(
        self,
        mixture: Mixture,
        optimiser: torch.optim.Optimizer,
        lessons: Callable[[int], Lesson],
        reward: str = "accuracy",
        joint: Callable[[Tensor, Tensor, Tensor, float], Tensor] = losses.joint,
        clip: float | None = 1.0,
        log: Sequence[dict[str, Any]] = (),
    ) -> None:
        self.mixture, self.optimiser, self.lessons = mixture, optimiser, lessons
        self.reward, self.joint, self.clip = REWARDS[reward], joint, clip
        self.observation_space = gymnasium.spaces.Box(0, 1, (len(mixture.experts),))
        self.action_space = gymnasium.spaces.Box(-1, 1, (1,))
        self.log, self.t = list(log), 0
        self.start = deepcopy((mixture.state_dict(), optimiser.state_dict(), self.log))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        weights, moments, self.log = deepcopy(self.start)
        self.mixture.load_state_dict(weights)
        self.optimiser.load_state_dict(moments)
        self.t, experts = 0, len(self.mixture.experts)
        return np.full(experts, 1 / experts, np.float32), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if self.t == len(self.log):
            lesson = self.lessons(self.t)
            with torch.random.fork_rng():  # the agent draws the same numbers whether steps are trained or played back
                torch.manual_seed(lesson.seed)
                self.log.append(self._train(lesson, float(action[0])))
        info, self.t = self.log[self.t], self.t + 1
        return np.array(info["state"], np.float32), info["reward"], False, False, deepcopy(info)

    @torch.enable_grad()
    def _train(self, lesson: Lesson, balance: float) -> dict[str, Any]:
        rng = np.random.default_rng(lesson.seed)
        for group, rate in zip(self.optimiser.param_groups, lesson.rates, strict=True):
            group["lr"] = rate
        self.mixture.train()
        batch, own = self._collate(lesson.meshes, rng)
        log_v = self._ask_experts(batch, own)
        with torch.set_grad_enabled(not lesson.probe):
            s = self.mixture.weights(batch)
        loss = self._update(self.joint(log_v, self._by_row(s, batch), batch.y, balance), batch)
        on_training = self._score(log_v, s, batch)

        # The reward is taken after the update. Before it, it could not depend on this step's lambda.
        self.mixture.members.eval()
        if lesson.probe:
            batch, own = self._collate(lesson.probe, rng)
        with torch.no_grad():
            log_v = self._ask_experts(batch, own)
        if lesson.probe:  # which only the gate learns from
            s = self.mixture.weights(batch)
            self._update(losses.mistakes(log_v, self._by_row(s, batch), batch.y), batch)
        state, reward = s.mean(dim=0).clamp(0, 1).tolist(), self._score(log_v, s, batch)
        return {"lambda": balance, "state": state, "reward": reward, "training_reward": on_training, "loss": loss}

    def _collate(self, meshes: Sequence[Prepared], rng: np.random.Generator) -> tuple[Batch, list[Batch]]:
        """The gate's batch, and each expert's own."""
        models = zip([self.mixture, *self.mixture.experts], zip(*meshes, strict=True), strict=True)
        batch, *own = (collate(model, prepared, rng) for model, prepared in models)
        return batch, own

    def _ask_experts(self, batch: Batch, own: list[Batch]) -> Tensor:
        """log V (J, rows, C). A row that an expert leaves at zero, as a face that no walk reached, loses its weight."""
        logits = torch.stack([expert(inputs) for expert, inputs in zip(self.mixture.experts, own, strict=True)])
        batch.weight = batch.weight * logits.any(dim=2).all(dim=0)
        return logits.log_softmax(dim=2)

    def _by_row(self, s: Tensor, batch: Batch) -> Tensor:
        """To segment, all the faces of a mesh share its weights."""
        return s.repeat_interleave(torch.tensor(self.mixture.rows(batch.mesh), device=s.device), dim=0)

    def _update(self, rows: Tensor, batch: Batch) -> float:
        loss = rows @ batch.weight / batch.num_graphs
        self.optimiser.zero_grad()
        loss.backward()
        for model in (self.mixture.gate, *self.mixture.experts):
            torch.nn.utils.clip_grad_norm_(model.parameters(), self.clip or torch.inf)
        self.optimiser.step()
        return loss.item()

    def _score(self, log_v: Tensor, s: Tensor, batch: Batch) -> float:
        chosen = log_v[self._by_row(s, batch).argmax(dim=1), torch.arange(log_v.shape[1], device=s.device)]
        return self.reward(chosen.exp().numpy(force=True), batch)
