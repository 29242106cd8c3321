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
from mtut.mme.rewards import REWARDS, accuracy

Prepared = Sequence[Data]  # one labelled mesh, as the mixture prepares it and then as each expert does


class StepData(NamedTuple):
    """The inputs of one step. With no `gate_meshes`, the gate and the reward use the `meshes`, as in the paper."""

    meshes: Sequence[Prepared]
    gate_meshes: Sequence[Prepared]
    rates: Sequence[float]  # the learning rate of each of the optimiser's groups
    seed: int
    entropy: float = 0.0  # the weight of the gate's entropy, which is subtracted from its loss


class ExpertEnvironment(gymnasium.Env):
    """State: the batch's mean gate weights (J,). Action: lambda, from -1 to 1. Reward: one of `REWARDS`.

    The whole training is one episode, which never ends by itself. `reset` restores the initial weights.
    """

    def __init__(
        self,
        mixture: Mixture,
        optimiser: torch.optim.Optimizer,
        step_data: Callable[[int], StepData],  # gives the inputs of each step, from its number
        reward: str = "accuracy",
        joint: Callable[[Tensor, Tensor, Tensor, float], Tensor] = losses.joint,  # Eq. 3
        clip: float | None = 1.0,
        # To resume, the `info` of the steps that led to the mixture's present weights. `step` replays these without
        # training, which brings a seeded agent back to the state that it had. New steps are appended.
        log: Sequence[dict[str, Any]] = (),
        # Reward the change that an update makes to the score, which cancels how hard the batch is. It scores the mean
        # of the experts: for the chosen one alone, it would pay to push the others into mistakes.
        improvement: bool = False,
    ) -> None:
        self.mixture, self.optimiser, self.step_data = mixture, optimiser, step_data
        self.reward, self.joint, self.clip, self.improvement = REWARDS[reward], joint, clip, improvement
        self.observation_space = gymnasium.spaces.Box(0, 1, (len(mixture.experts),))
        self.action_space = gymnasium.spaces.Box(-1, 1, (1,))
        self.log, self.t = list(log), 0
        self.initial = deepcopy((mixture.state_dict(), optimiser.state_dict(), self.log))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        weights, moments, self.log = deepcopy(self.initial)
        self.mixture.load_state_dict(weights)
        self.optimiser.load_state_dict(moments)
        self.t, experts = 0, len(self.mixture.experts)
        return np.full(experts, 1 / experts, np.float32), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if self.t == len(self.log):
            data = self.step_data(self.t)
            with torch.random.fork_rng():  # so the agent draws the same numbers whether steps are trained or replayed
                torch.manual_seed(data.seed)
                self.log.append(self._train(data, float(action[0])))
        info = self.log[self.t]
        self.t += 1
        return np.array(info["state"], np.float32), info["reward"], False, False, deepcopy(info)

    @torch.enable_grad()
    def _train(self, data: StepData, balance: float) -> dict[str, Any]:
        rng = np.random.default_rng(data.seed)
        for group, rate in zip(self.optimiser.param_groups, data.rates, strict=True):
            group["lr"] = rate
        self.mixture.train()  # so that batches are augmented
        batch, expert_batches = self._collate(data.meshes, rng)
        self.mixture.members.eval()  # the gate must judge the experts as they predict, as with all their walks
        scored = self._collate(data.gate_meshes, rng) if data.gate_meshes else (batch, expert_batches)
        self.mixture.members.train()
        before = self._predict(*scored) if self.improvement else None

        log_v = self._run_experts(batch, expert_batches)
        with torch.set_grad_enabled(not data.gate_meshes):  # a gate with meshes of its own learns only from those
            s = self.mixture.weights(batch)
        by_row = self._by_row(s, batch)
        loss = self._update(self.joint(log_v, by_row, batch.y, balance) - data.entropy * losses.entropy(by_row), batch)
        on_training = (accuracy if self.improvement else self.reward)(_chosen(log_v, by_row), batch)

        # The reward is measured after the update, because before it, this step's lambda has had no effect.
        log_v, batch = self._predict(*scored), scored[0]
        if data.gate_meshes:
            s = self.mixture.weights(batch)
            by_row = self._by_row(s, batch)
            self._update(losses.mistakes(log_v, by_row, batch.y) - data.entropy * losses.entropy(by_row), batch)
        if before is None:
            reward = self.reward(_chosen(log_v, by_row), batch)
        else:
            reward = self.reward(_averaged(log_v), batch) - self.reward(_averaged(before), batch)
        state = s.mean(dim=0).clamp(0, 1).tolist()
        return {"lambda": balance, "state": state, "reward": reward, "training_reward": on_training, "loss": loss}

    @torch.no_grad()
    def _predict(self, batch: Batch, expert_batches: list[Batch]) -> Tensor:
        """`_run_experts` in eval mode."""
        self.mixture.members.eval()
        log_v = self._run_experts(batch, expert_batches)
        self.mixture.members.train()
        return log_v

    def _collate(self, meshes: Sequence[Prepared], rng: np.random.Generator) -> tuple[Batch, list[Batch]]:
        """The gate's batch, and one for each expert."""
        models = [self.mixture, *self.mixture.experts]
        batches = [collate(model, [mesh[j] for mesh in meshes], rng) for j, model in enumerate(models)]
        return batches[0], batches[1:]

    def _run_experts(self, batch: Batch, expert_batches: list[Batch]) -> Tensor:
        """log V (J, rows, C). If an expert leaves a row at zero, as on a face that no walk reached, it is ignored."""
        pairs = zip(self.mixture.experts, expert_batches, strict=True)
        logits = torch.stack([expert(inputs) for expert, inputs in pairs])
        batch.weight = batch.weight * (logits != 0).any(dim=2).all(dim=0)  # the rows that all have answered
        return logits.log_softmax(dim=2)

    def _by_row(self, s: Tensor, batch: Batch) -> Tensor:
        """(rows, J) the gate's weights for each row. To segment, all the faces of a mesh share the mesh's weights."""
        return s.repeat_interleave(torch.tensor(self.mixture.rows(batch.mesh), device=s.device), dim=0)

    def _update(self, row_losses: Tensor, batch: Batch) -> float:
        loss = row_losses @ batch.weight / batch.num_graphs
        self.optimiser.zero_grad()
        loss.backward()
        for model in (self.mixture.gate, *self.mixture.experts):
            torch.nn.utils.clip_grad_norm_(model.parameters(), self.clip or torch.inf)
        self.optimiser.step()
        return loss.item()


def _chosen(log_v: Tensor, s: Tensor) -> np.ndarray:
    """(rows, C) the probabilities of each row's chosen expert."""
    return log_v[s.argmax(dim=1), torch.arange(len(s), device=s.device)].exp().numpy(force=True)


def _averaged(log_v: Tensor) -> np.ndarray:
    return log_v.exp().mean(dim=0).numpy(force=True)
