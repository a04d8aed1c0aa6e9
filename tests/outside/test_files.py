"""Files that Stable-Baselines3, ONNX's writers and LeRobot made."""

import json
import shutil
from pathlib import Path

import gymnasium
import numpy as np
import onnx
import pytest
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from cil_runtime.api.errors import CilError
from tests.harness.command import cil, cil_json
from tests.harness.peers import run_peer
from tests.harness.policies import play_plainly
from tests.outside.test_policies import opened, plain_returns, returns

pytestmark = pytest.mark.slow
HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def ppo(tmp_path_factory):
    folder, env = tmp_path_factory.mktemp("ppo"), VecNormalize(make_vec_env("Pendulum-v1", seed=0))
    model = PPO("MlpPolicy", env, n_steps=64, n_epochs=1, seed=0).learn(64)
    model.save(folder / "ppo.zip")
    env.save(folder / "vec_normalize.pkl")
    return model, folder, lambda seen: model.predict(env.normalize_obs(seen), deterministic=True)[0]


def test_a_model_and_its_file_come_with_their_normaliser(ppo):
    model, folder, act = ppo
    due = plain_returns(lambda: act, "Pendulum-v1")
    assert returns(model, "Pendulum-v1") == returns(folder / "ppo.zip", "Pendulum-v1") == due
    pair = PPO.load(folder / "ppo.zip"), model.get_vec_normalize_env()
    assert returns(pair, "Pendulum-v1") == returns((model.policy, pair[1]), "Pendulum-v1") == due


def test_a_model_that_was_only_cloned_has_its_normaliser_too(ppo, tmp_path):
    model, folder, act = ppo
    clone = PPO("MlpPolicy", model.get_env())
    clone.policy.load_state_dict(model.policy.state_dict())
    clone.save(tmp_path / "clone.zip")
    shutil.copy(folder / "vec_normalize.pkl", tmp_path)
    due = plain_returns(lambda: act, "Pendulum-v1")
    assert returns(tmp_path / "clone.zip", "Pendulum-v1") == due


def test_a_lost_normaliser_is_missed(ppo, tmp_path):
    shutil.copy(ppo[1] / "ppo.zip", tmp_path)
    for policy in (tmp_path / "ppo.zip", PPO.load(tmp_path / "ppo.zip")):
        with pytest.raises(CilError, match="trained with VecNormalize"):
            opened(policy, "Pendulum-v1")


def test_each_checkpoint_has_its_own_normaliser(ppo, tmp_path):
    _, folder, act = ppo
    for steps in (100, 1000):
        shutil.copy(folder / "ppo.zip", tmp_path / f"rl_model_{steps}_steps.zip")
    shutil.copy(folder / "vec_normalize.pkl", tmp_path / "rl_model_vecnormalize_100_steps.pkl")
    VecNormalize(make_vec_env("Pendulum-v1")).save(
        tmp_path / "rl_model_vecnormalize_1000_steps.pkl"
    )
    due = plain_returns(lambda: act, "Pendulum-v1")
    assert returns(tmp_path / "rl_model_100_steps.zip", "Pendulum-v1") == due
    assert returns(tmp_path / "rl_model_1000_steps.zip", "Pendulum-v1") != due


@pytest.mark.parametrize(("kind", "task"), [(SAC, "Pendulum-v1"), (DQN, "CartPole-v1")])
def test_off_policy_files(kind, task, tmp_path):
    model = kind("MlpPolicy", task, buffer_size=50, seed=0).learn(10)
    model.save(tmp_path / "model.zip")
    due = plain_returns(lambda: lambda seen: model.predict(seen, deterministic=True)[0], task)
    assert returns(tmp_path / "model.zip", task) == due


def test_a_model_of_another_environment_is_refused(ppo):
    with pytest.raises(CilError, match=r"observes the shape \(3,\).*\(4,\)"):
        opened(ppo[1] / "ppo.zip", "CartPole-v1")
    with pytest.raises(CilError, match="acts in Discrete"):
        opened(PPO("MlpPolicy", "MountainCar-v0"), "MountainCarContinuous-v0")


@pytest.mark.parametrize("name", ["broken.zip", "broken.onnx"])
def test_a_damaged_file_is_refused(name, tmp_path):
    (tmp_path / name).write_text("not a policy")
    with pytest.raises(CilError, match=f"{name} can't be loaded"):
        opened(tmp_path / name, "Pendulum-v1")


def write_graph(path, text):
    onnx.save(onnx.parser.parse_model('<ir_version: 8, opset_import: ["": 17]>\n' + text), path)
    return path


def test_a_recurrent_graph_of_scores(tmp_path):
    graph = """policy (float[N, 4] obs, float[N, 2] h_in) => (float[N, 2] h_out, float[N, 2] logits)
        <float[4, 2] weights = {0, 0, 0, 0, -1, 1, -0.5, 0.5}>
        { h_out = MatMul(obs, weights)  logits = Add(h_in, h_out) }"""

    def make():
        leans = [0.0]

        def act(seen):
            leans.append(seen[2] + 0.5 * seen[3])
            return int(sum(leans[-2:]) > 0)

        return act

    path = write_graph(tmp_path / "policy.onnx", graph)
    assert returns(path, "CartPole-v1") == plain_returns(make, "CartPole-v1")
    opened(path, "CartPole-v1").require_snapshots()
    with pytest.raises(CilError, match="obs takes 4 numbers, and the environment gives 3"):
        opened(path, "Pendulum-v1")


def test_evaluate_takes_a_file_or_a_name(ppo):
    _, folder, act = ppo
    arguments = "--task", "Pendulum-v1", "--episodes-per-task", 2
    found = cil_json("evaluate", "ppo.zip", *arguments, cwd=folder)
    env = gymnasium.make("Pendulum-v1")
    due = [play_plainly(env, act, each["seed"])[0] for each in found["perEpisode"]]
    assert found["meanReturn"] == np.mean(due)
    assert "successRate" not in found
    refused = cil("evaluate", "tests.harness.policies:swing")
    assert (refused.returncode, refused.stderr[:15]) == (2, "error: --task: ")


@pytest.mark.peers
def test_lerobot_checkpoints_act_as_in_lerobot(tmp_path):
    run_peer(HERE / "lerobot_checkpoint_side.py", tmp_path, HERE)
    found = json.loads((tmp_path / "found.json").read_text())
    assert "it reads" in found.pop("refusal")
    assert len(found) == 4
    for case, (ours, theirs) in found.items():
        assert ours == theirs, case
