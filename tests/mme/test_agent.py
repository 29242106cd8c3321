import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from stable_baselines3.common import env_checker

from mtut.mme import Mixture, WalkGate, rewards
from mtut.mme.agent import step_function
from mtut.mme.environment import ExpertEnvironment, StepData
from mtut.model import Task
from mtut.training import MODELS, recipe_for
from mtut.training.preprocess import prepare_labelled
from mtut.training.recipes import mixture_recipe


@pytest.fixture
def environment(toy):
    def make(gate_meshes):
        torch.manual_seed(0)
        task = Task(len(toy.classes))
        experts = [MODELS[name](task, **recipe_for(name).settings) for name in ("meshwalker", "pdmeshnet")]
        mixture = Mixture(task, WalkGate(Task(2), **mixture_recipe().settings), experts, [0, 0])
        meshes = list(
            zip(*(prepare_labelled(m, toy.train[::12], toy.classes) for m in (mixture, *experts)), strict=True)
        )
        data = StepData(meshes[:4], meshes[4:] if gate_meshes else [], [1e-2], 0)
        return ExpertEnvironment(mixture, torch.optim.Adam(mixture.parameters()), lambda t: data._replace(seed=t))

    return make


@pytest.mark.parametrize("gate_meshes", [False, True])
def test_the_environment_passes_both_checkers(environment, gate_meshes):
    check_env(checked := environment(gate_meshes), skip_render_check=True)
    env_checker.check_env(checked)
    state, reward, *_ = checked.step(np.zeros(1))
    assert state.sum() == pytest.approx(1)
    assert 0 <= reward <= 1


@pytest.mark.parametrize("gate_meshes", [False, True])
def test_a_step_trains_the_gate_and_every_expert_and_reset_undoes_it(environment, gate_meshes):
    stepped = environment(gate_meshes)
    with torch.no_grad():  # if the experts made the same mistakes, a gate that counts mistakes would have no gradient
        stepped.mixture.experts[0].head.bias[4] = stepped.mixture.experts[1].head[-1].bias[0] = 3
    stepped = ExpertEnvironment(stepped.mixture, stepped.optimiser, stepped.step_data)
    before = {name: parameter.clone() for name, parameter in stepped.mixture.named_parameters()}
    stepped.step(np.array([0.3]))
    assert [name for name, now in stepped.mixture.named_parameters() if torch.equal(now, before[name])] == []
    stepped.reset()
    assert all(torch.equal(now, before[name]) for name, now in stepped.mixture.named_parameters())


@pytest.mark.parametrize("gate_meshes", [False, True])
def test_a_steps_reward_depends_on_its_own_action(environment, gate_meshes):
    stepped, earned = environment(gate_meshes), []
    stepped.reward = lambda v, batch: float(v[:, 0].mean())  # accuracy is too coarse to show one update
    for balance in (-1.0, 1.0):
        stepped.reset()
        earned.append(stepped.step(np.array([balance]))[1])
    assert earned[0] != earned[1]


class Hill(gymnasium.Env):
    """A noisy reward that is highest at one lambda."""

    observation_space, action_space = gymnasium.spaces.Box(0, 1, (3,)), gymnasium.spaces.Box(-1, 1, (1,))

    def __init__(self, best):
        self.best, self.actions = best, []

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return np.full(3, 1 / 3, np.float32), {}

    def step(self, action):
        self.actions.append(action[0])
        reward = 1 - (action[0] - self.best) ** 2 / 2 + self.np_random.normal(0, 0.05)
        return self.np_random.dirichlet([3, 3, 3]).astype(np.float32), reward, False, False, {}


@pytest.mark.parametrize("best", [-0.5, 0.0, 0.4])
def test_the_agent_finds_a_known_best_lambda_within_a_laptop_run(best):
    steps, hill = mixture_recipe("laptop").min_steps, Hill(best)
    advance = step_function("sac", hill, steps, seed=0)
    for _ in range(steps):
        advance()
    assert len(hill.actions) == steps
    assert np.mean(hill.actions[-50:]) == pytest.approx(best, abs=0.15)
    assert np.std(hill.actions[-50:]) < 0.35  # at random it would be 0.58


def test_the_scaled_agent_finds_a_hill_however_low_it_is():
    hill = Hill(0.4)
    advance = step_function("sac", gymnasium.wrappers.TransformReward(hill, lambda r: r / 100), 150, 0, scaled=True)
    for _ in range(150):
        advance()
    assert np.mean(hill.actions[-50:]) == pytest.approx(0.4, abs=0.15)
    assert np.std(hill.actions[-50:]) < 0.35


@pytest.mark.parametrize("gate_meshes", [False, True])
def test_an_update_that_changes_no_weight_is_no_improvement(environment, gate_meshes, monkeypatch):
    stepped = environment(gate_meshes)
    stepped.reward, stepped.improvement, data = rewards.probability, True, stepped.step_data(0)
    assert stepped.step(np.zeros(1))[1] != 0
    monkeypatch.setattr("mtut.layers.pooling.BatchNorm.forward", lambda norm, x: x)  # its statistics would still move
    stepped.step_data = lambda t: data._replace(rates=[0.0])
    assert stepped.step(np.zeros(1))[1] == 0
