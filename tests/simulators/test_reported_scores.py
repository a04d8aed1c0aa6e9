"""What cil reports is what the plain environment gives, with `policy.agent` and with ONNX.

`CIL_TEST_ENVIRONMENTS=2000` tries that many generated environments, and exports one in twenty.
"""

import io
import math
import os

import av
import gymnasium
import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces

from cil_runtime import learn
from cil_runtime.cli.local.summary import _score
from cil_runtime.evaluation.scenes import play_episodes
from cil_runtime.exports.onnx_file import write_onnx
from cil_runtime.formats.provenance import PinnedDataset, Provenance
from cil_runtime.formats.recipes import EvaluationRecipe, ModelRecipe
from cil_runtime.model import ModelConfig, Policy, build_network, load_policy
from cil_runtime.ranks import Ranks
from cil_runtime.simulators import create_simulator
from cil_runtime.simulators.gymnasium.actions import _assemble
from cil_runtime.simulators.gymnasium.observations import leaves_of
from cil_runtime.visual.film import evaluated_episode
from cil_runtime.visual.rollout import film_rollout
from cil_runtime.visual.video import film_videos
from tests.harness.datasets import make_dataset
from tests.harness.training import train_here, training_job
from tests.online import puzzles
from tests.simulators import generated
from tests.simulators.test_core import IMPORTS

pytestmark = pytest.mark.slow
COUNT = int(os.environ.get("CIL_TEST_ENVIRONMENTS", 40))
RULES = EvaluationRecipe(episodes_per_task=4)


def untrained(task, options):
    """A simulator, and a policy for it whose actions depend strongly on what it sees."""
    simulator = create_simulator("gymnasium", options, [task])
    seen = np.array([simulator.reset(task, seed).features for seed in range(4)], float)
    moments = {"mean": seen.mean(0).tolist(), "scale": (seen.std(0) + 0.2).tolist()}
    others = {"bodies": {"mean": [], "scale": []}, "score": {"mean": [0], "scale": [1]}}
    config = ModelConfig(
        settings=ModelRecipe(name="mlp", options={"hidden": 8, "layers": 1}),
        observation_schema=simulator.schema,
        action_spec=simulator.action_spec,
        tasks=[task],
        normalisation={"features": moments, **others},
    )
    draw = torch.Generator().manual_seed(0)
    shapes = build_network(config).state_dict()
    weights = {k: 0.5 * torch.randn(each.shape, generator=draw) for k, each in shapes.items()}
    source = {"uri": "", "version": 1, "content_digest": "", "scenes": 1, "tasks": [task]}
    dataset = PinnedDataset(
        **source,
        simulator={"name": "gymnasium", "options": options},
        simulator_version=simulator.version,
    )
    return simulator, Policy(config, weights, Provenance(datasets=[dataset]))


def invented(number):
    held = [1, 1, 3, "auto"][number % 4]
    options = {"make": f"{generated.__name__}:make", "arguments": {"number": number}}
    return *untrained("task", options | {"stepsPerDecision": held}), generated.make(number)


def evaluated(policy, simulator, rules=RULES):
    simulators, quiet = {policy.tasks[0]: simulator}, lambda done, total: None
    return play_episodes(policy, simulators, rules, split="test", ranks=Ranks(), progress=quiet)


def assert_true_to_the_plain_environment(policy, simulator, env, agent):
    held = simulator.action_spec.durations[0]
    for reported in evaluated(policy, simulator).results("test", 0):
        observation, _ = env.reset(seed=simulator.native_seed(reported.seed))
        agent.reset()
        total, steps, won, over = 0.0, 0, False, False
        while not (won or over):
            observation, reward, terminated, truncated, info = env.step(agent.act(observation))
            total, steps, over = total + np.sum(reward), steps + 1, terminated or truncated
            won = info.get("is_success") or info.get("success")
        # As `meanReturn` is defined.
        if won and simulator.success_reward:
            total += simulator.success_reward * math.ceil((simulator.max_steps - steps) / held)
        assert (reported.steps, bool(reported.success)) == (steps, bool(won))
        assert reported.total_return == pytest.approx(total, rel=1e-3, abs=2e-3)


class Exported:
    """An ONNX file, played as the manual says."""

    def __init__(self, path, env):
        self.session, self.env = onnxruntime.InferenceSession(path), env

    def reset(self):
        self.state = np.zeros((1, self.session.get_inputs()[-1].shape[1]), np.float32)

    def act(self, observation):
        dtype = np.float64 if "double" in self.session.get_inputs()[0].type else np.float32
        flat = spaces.flatten(self.env.observation_space, observation).astype(dtype)
        action, self.state = self.session.run(
            None, {"observation": flat[None], "state": self.state}
        )
        leaves = [leaf.space for leaf in leaves_of(self.env.action_space)]
        floats = np.repeat(
            [s.dtype.kind == "f" for s in leaves], [math.prod(s.shape) for s in leaves]
        )
        values = action.ravel()
        return _assemble(
            self.env.action_space, iter(values[~floats].astype(int)), iter(values[floats])
        )


@pytest.mark.parametrize("number", range(COUNT))
def test_the_agent_scores_as_reported(number):
    simulator, policy, env = invented(number)
    assert simulator.restoring.startswith("state")
    assert_true_to_the_plain_environment(policy, simulator, env, policy.agent("task"))


@pytest.mark.parametrize("number", [n + n // 20 % 4 for n in range(0, COUNT, 20)])
def test_the_onnx_file_scores_as_reported(number, tmp_path):
    simulator, policy, env = invented(number)
    write_onnx(policy, tmp_path / "policy.onnx")
    exported = Exported(tmp_path / "policy.onnx", env)
    assert_true_to_the_plain_environment(policy, simulator, env, exported)


def test_a_far_off_feature_reaches_the_agent_and_the_onnx_file(tmp_path):
    (simulator, policy), env = untrained("Far-v0", IMPORTS), gymnasium.make("Far-v0")
    write_onnx(policy, tmp_path / "policy.onnx")
    for agent in (policy.agent("Far-v0"), Exported(tmp_path / "policy.onnx", env)):
        assert_true_to_the_plain_environment(policy, simulator, env, agent)
        agent.reset()
        assert agent.act(np.array([1e9 + 1.2])) != agent.act(np.array([1e9 + 1.6]))


class Remote(puzzles.Homing):
    observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float64)

    def observe(self):
        return self.at + 1e9


def test_a_far_off_feature_is_learned_from():
    make = puzzles.maker(Remote)
    assert puzzles.play(learn(make, steps=16_000).agent, make)[1] >= 0.9


def test_running_statistics_carry_over_as_in_use_and_a_film_is_of_the_same_episode():
    task, expert = "Normalised-v0", "tests.simulators.awkward:watch_position"
    simulator, policy = untrained(task, IMPORTS | {"expert": expert})
    assert_true_to_the_plain_environment(
        policy, simulator, gymnasium.make(task), policy.agent(task)
    )
    episode = evaluated_episode(policy, simulator, task, 3, RULES)
    earned = sum(
        -abs(shown._episodes.environment.unwrapped.at)
        for shown, n, _ in episode.replay(simulator)
        if n
    )
    assert earned == pytest.approx(evaluated(policy, simulator).returns[0, 3])


@pytest.mark.parametrize(("source", "one_start"), [("none", True), ("own", None)])
def test_a_task_with_one_start_says_so_beside_its_score(source, one_start):
    options = IMPORTS | {"arguments": {"source": source}, "successKey": "done"}
    simulator, policy = untrained("Varied-v0", options)
    score = evaluated(policy, simulator, EvaluationRecipe(episodes_per_task=20)).summary()
    assert score.one_start is score.tasks["Varied-v0"].one_start is one_start
    assert ("only start" in _score(score)) == (score.success_interval[1] > 0.7) == bool(one_start)


def test_an_agent_finds_its_cameras_in_the_observation(tmp_path):
    task, camera = "Screen-v0", {"name": "pixels_top", "size": 16}
    settings = {"name": "gymnasium", "options": IMPORTS}
    small = {"k": 2, "max_frames_per_scene": 3, "cameras": [camera]}
    make_dataset(tmp_path / "data", simulator=settings, tasks=[task], **small)
    model = {
        "hidden": 8,
        "encoder": {"name": "camera", "options": {"channels": [4, 4], "width": 8}},
    }
    inputs = {"cameras": ["pixels_top"]}
    train_here(training_job(tmp_path / "run", tmp_path / "data", inputs=inputs, model=model))
    policy = load_policy(tmp_path / "run")
    simulator, agent = policy.create_simulator(task), policy.agent(task)
    assert_true_to_the_plain_environment(policy, simulator, gymnasium.make(task), agent)


def test_an_environment_without_mujoco_is_filmed():
    simulator, policy = untrained("CartPole-v1", {})
    results = evaluated(policy, simulator).results("test", 0)
    [(name, video)] = film_videos(policy, {"CartPole-v1": simulator}, RULES, results, 1)
    with av.open(io.BytesIO(video)) as file:
        frames = [frame.to_ndarray(format="rgb24") for frame in file.decode(video=0)]
    assert name.startswith("0-CartPole-v1") and not np.array_equal(frames[0], frames[-1])
    assert film_rollout(policy, "CartPole-v1", RULES, simulator, 0)["animation"]
