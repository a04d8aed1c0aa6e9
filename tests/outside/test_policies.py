"""Each kind of policy scores in cil exactly what it scores in the plain environment."""

import pickle
import threading
from collections import deque
from functools import partial

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.envs.registration import EnvSpec

from cil_runtime.api.errors import CilError
from cil_runtime.evaluation.baseline import play_outside
from cil_runtime.evaluation.simulators import name_environment
from cil_runtime.formats.recipes import EvaluationRecipe
from cil_runtime.outside import OutsidePolicy, provide
from cil_runtime.simulators import Action, create_simulator
from cil_runtime.simulators.batch import open_batch
from tests.harness import policies
from tests.harness.policies import fresh, play_plainly

SEEDS = [3, 4]


def opened(policy, task, simulator="gymnasium", **options):
    return OutsidePolicy(provide(policy), create_simulator(simulator, options, [task]), task)


def returns(policy, task, **options):
    played = play_outside(opened(policy, task, **options), task, SEEDS, EvaluationRecipe())
    return played.returns.tolist()


def plain_returns(make_act, task):
    return [play_plainly(gymnasium.make(task), make_act(), seed)[0] for seed in SEEDS]


@pytest.mark.parametrize("options", [{}, {"stepsPerDecision": 3}])
def test_a_function_is_asked_at_every_step_and_nothing_is_rounded(options):
    found = returns("tests.harness.policies:swing", "Pendulum-v1", **options)
    assert found == plain_returns(lambda: policies.swing, "Pendulum-v1")


@pytest.mark.parametrize("kind", [policies.Queued, policies.Noisy])
def test_a_class_or_its_instance_starts_each_episode_anew(kind):
    due = plain_returns(lambda: fresh(kind), "CartPole-v1")
    assert returns(kind, "CartPole-v1") == returns(kind(), "CartPole-v1") == due


def test_global_generators_follow_the_scene_and_are_put_back():
    np.random.seed(1)
    first = returns(policies.dithering, "CartPole-v1")
    assert np.random.random() == np.random.RandomState(1).random()
    assert returns(policies.dithering, "CartPole-v1") == first


def test_so_does_one_that_is_drawn_from_only_at_the_reset():
    class Moody:
        def reset(self):
            self.lean = np.random.uniform(-0.2, 0.2)

        def act(self, observation):
            return int(observation[2] + 0.1 * observation[3] + self.lean > 0)

    played = play_outside(opened(Moody, "CartPole-v1"), "CartPole-v1", [0] * 4, EvaluationRecipe())
    assert len(set(played.returns)) == 1


class Chunking(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers, self.lock, self.queue = torch.nn.Linear(3, 30_000), threading.Lock(), deque()

    def act(self, observation):
        if not self.queue:
            self.queue.extend(self.layers(torch.tensor(observation)).detach()[:4].clone()[:, None])
        return self.queue.popleft()


def test_memory_leaves_out_weights_and_what_cannot_be_copied():
    policy = opened(Chunking(), "Pendulum-v1")
    policy.require_snapshots()
    assert len(pickle.dumps(policy.save())) < 10_000


def test_a_closure_is_memory_too():
    def make():
        queue = []

        def act(observation):
            queue.extend([] if queue else [policies.balance(observation), 1, 0])
            return queue.pop(0)

        return act

    opened(make(), "CartPole-v1").require_snapshots()
    assert returns(make(), "CartPole-v1") == plain_returns(make, "CartPole-v1")


def test_memory_in_a_module_s_variables_is_refused_for_branching():
    with pytest.raises(CilError, match="not in global variables"):
        opened(policies.counting, "CartPole-v1").require_snapshots()


@pytest.mark.parametrize("kind", [policies.Queued, policies.dithering])
def test_lanes_keep_their_own_memories_from_one_worker_to_another(kind):
    workers = [opened(kind, "CartPole-v1") for _ in range(2)]
    batch = open_batch(workers[0].environment.simulator)
    (states, seen), memories, taken = batch.reset("CartPole-v1", SEEDS), [None, None], []
    for step in range(7):
        actions, memories = workers[step % 2].act_lanes(batch, states, seen, memories)
        memories = pickle.loads(pickle.dumps(memories))
        states, outcomes = batch.step(states, actions)
        seen = outcomes.observation
        taken.append(actions.kind)
    for lane, seed in enumerate(SEEDS):
        np.random.seed(seed)
        env, act = gymnasium.make("CartPole-v1"), fresh(kind) if kind is policies.Queued else kind
        observation, _ = env.reset(seed=seed)
        for actions in taken:
            assert act(observation) == actions[lane]
            observation = env.step(actions[lane])[0]


def test_a_simulator_with_no_terms_of_its_own_speaks_cil_s():
    simulator = create_simulator("toy", {})
    [task, *_] = type(simulator).tasks({})
    still = Action(0, 0, np.zeros(simulator.action_spec.max_coordinates, np.float32))
    policy = OutsidePolicy(provide(lambda seen: seen.features.size and still), simulator, task)
    assert play_outside(policy, task, [0], EvaluationRecipe()).success.tolist() == [0]


@pytest.mark.parametrize(
    ("policy", "cause"),
    [
        ("nowhere:act", "No module named 'nowhere'"),
        ("tests.harness.policies:absent", "has no attribute 'absent'"),
        ("tests.harness.policies:_CALLS", "a list is not a function"),
        ("absent.zip", "no such file"),
        ("absent.onnx", "no such file"),
        ("absent", "no policy at"),
        (lambda observation: [0.0, 0.0], r"not an action in Box"),
        (lambda observation: [np.nan], r"not an action in Box"),
        (lambda observation: None, "can't take"),
        (lambda observation: observation[7], r"(?s)observation\[7\].*IndexError"),
    ],
)
def test_one_that_cannot_play_is_refused_with_the_cause(policy, cause):
    with pytest.raises(CilError, match=cause):
        opened(policy, "Pendulum-v1")


def test_an_id_that_a_partial_makes_names_its_function_s_package(monkeypatch):
    spec = EnvSpec("Wrapped-v0", partial(policies.fresh, None))
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    assert name_environment(spec.id) == (spec.id, {"imports": ["tests"]})
