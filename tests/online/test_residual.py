"""A stored policy that sees stays as it is, and a loop learns to correct it."""

import json
import shutil

import numpy as np
import onnx
import pytest
from onnxruntime import InferenceSession

from cil_runtime import learn, load_policy
from cil_runtime.api.errors import CilError
from cil_runtime.simulators.gymnasium import Gymnasium
from tests.harness.command import cil, cil_json
from tests.online import puzzles
from tests.online.test_loop import _importable_puzzles, digests, manifest, run  # noqa: F401

pytestmark = pytest.mark.slow
# It steers by a running mean of its pictures, toward a place beside home.
SQUINTING = """<ir_version: 8, opset_import: ["": 18]>
squinting (uint8[1, 1, 1, 3] image_top, float[1, 2] mean_in)
  => (float[1, 2] action, float[1, 2] mean_out)
<float[3, 2] read = {0.01, 0, 0, 0.01, 0, 0}, float[2] aim = {%s, 1.25}, float half = {0.5},
 int64[2] row = {1, 3}> {
  flat = Reshape(image_top, row)
  shades = Cast<to = 1>(flat)
  at = MatMul(shades, read)
  way = Sub(aim, at)
  both = Add(way, mean_in)
  mean_out = Mul(both, half)
  action = Identity(mean_out)
}"""


def picture_of(at):
    return (100 * np.append(at, 0) + 125).clip(0, 255).astype(np.uint8)[None, None]


class Pictured(Gymnasium):
    def camera_names(self):
        return ["top"]

    def render_camera(self, camera, size):
        return picture_of(self._env.unwrapped.at)


class Looking:
    """Gives the agent pictures, and nothing true of the state."""

    def __init__(self, agent):
        self.agent, self.reset = agent, agent.reset

    def act(self, observation):
        return self.agent.act(np.float32([7, 7]), {"top": picture_of(observation)})


def save_base(folder, aim=1.45):
    onnx.save(onnx.parser.parse_model(SQUINTING % aim), folder / "base.onnx")


def loop(workers=2, steps=30_000):
    simulator = {"name": f"{__name__}:Pictured", "options": {"make": "tests.online.puzzles:homing"}}
    spec = {"initFrom": {"uri": "base.onnx"}, "stopAt": {"simulatorSteps": steps}}
    return manifest(workers, {"simulator": simulator}, costlySteps=True, **spec)


@pytest.fixture(scope="module")
def corrected(tmp_path_factory):
    save_base(folder := tmp_path_factory.mktemp("residual"))
    return folder, run(folder, loop())


def test_it_starts_at_the_policys_level_and_surpasses_it_from_the_same_inputs(corrected):
    folder, status = corrected
    assert status["baseline"]["successRate"] < 0.4
    assert status["baseline"]["beaten"]
    first = status["history"][0]["validation"]
    assert first["successRate"] == pytest.approx(status["baseline"]["successRate"], abs=0.15)
    agent = load_policy(folder / "out").agent("homing")
    rate = puzzles.play(Looking(agent), puzzles.homing)[1]
    assert rate >= 0.9
    assert rate == pytest.approx(status["evaluation"]["successRate"], abs=0.1)
    assert agent.value(np.float32([0.15, 0])) > agent.value(np.float32([0.9, 0.9]))
    with pytest.raises(CilError, match="needs images"):
        agent.act(np.zeros(2, np.float32))


def test_workers_and_the_policys_place_change_no_bit(corrected, tmp_path):
    save_base(tmp_path)
    assert digests(run(tmp_path, loop(workers=1))) == digests(corrected[1])


def test_the_commands_take_it(corrected):
    folder, status = corrected
    assert cil_json("evaluate", "out", cwd=folder)["successRate"] == pytest.approx(
        status["evaluation"]["successRate"], abs=0.15
    )
    assert cil_json("diagnose", "out", "--episodes", "2", cwd=folder)["episodes"]
    for command in (["inspect", "out"], ["verify", "out"], ["report", "out", "-o", "page.html"]):
        assert cil(*command, cwd=folder).returncode == 0, command


def test_its_onnx_file_corrects_the_policy_as_the_agent_does(corrected):
    folder = corrected[0]
    cil("export", "out", "--format", "onnx", "-o", "policy.onnx", cwd=folder).check_returncode()
    base, own = (InferenceSession(folder / name) for name in ("base.onnx", "policy.onnx"))
    steps = json.loads(own.get_modelmeta().custom_metadata_map["cil.base"])["stepsPerDecision"]
    agent, mean = load_policy(folder / "out").agent("homing"), np.zeros((1, 2), np.float32)
    state = np.zeros((1, own.get_inputs()[-1].shape[1]), np.float32)
    for at in np.random.default_rng(0).uniform(-1, 1, (10, 2)).astype(np.float32):
        advice = []
        for _ in range(steps):
            action, mean = base.run(None, {"image_top": picture_of(at)[None], "mean_in": mean})
            advice.append(action.clip(-1, 1))
        for _ in range(steps):
            given = {"observation": at[None], "base_action": np.mean(advice, 0), "state": state}
            action, state = own.run(None, given)
            np.testing.assert_allclose(action[0], agent.act(at, {"top": picture_of(at)}), atol=1e-4)
    with pytest.raises(CilError, match="only corrects another policy"):
        learn(puzzles.homing, policy=folder / "policy.onnx", steps=100)


def test_a_base_that_has_changed_is_refused(corrected, tmp_path):
    folder = corrected[0]
    shutil.copytree(folder / "out", tmp_path / "out")
    save_base(folder, aim=1.0)
    try:
        with pytest.raises(CilError, match="is gone or has changed"):
            puzzles.play(Looking(load_policy(tmp_path / "out").agent("homing")), puzzles.homing)
    finally:
        save_base(folder)
    save_base(tmp_path, aim=1.0)
    with pytest.raises(AssertionError, match="has changed since"):
        run(tmp_path, loop(steps=40_000))
