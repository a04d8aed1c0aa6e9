"""What the gymnasium simulator makes of seeds, and of pictures, text and far-off numbers."""

import gymnasium
import numpy as np
import pytest

from cil_runtime.formats.recipes import CameraRecipe
from cil_runtime.simulators import Action, create_simulator
from cil_runtime.simulators.cameras import camera_names, take_picture
from cil_runtime.simulators.native import create_translator
from cil_runtime.simulators.seeds import scene_seed
from tests.simulators.test_core import IMPORTS, player_of

SEEDS = [scene_seed("test", 0, "task", index) for index in range(12)]
FORWARD = Action(0, 0, np.ones(1, np.float32))


def simulator_of(task, **options):
    return create_simulator("gymnasium", IMPORTS | options, [task])


@pytest.mark.parametrize("source", ["own", "global", "class", "entropy", "space", "count"])
def test_scenes_differ_and_repeat_wherever_their_variety_comes_from(source):
    one, other = (simulator_of("Varied-v0", arguments={"source": source}) for _ in "ab")
    starts = [one.reset("Varied-v0", seed).features[0] for seed in SEEDS]
    assert len(set(starts)) >= 10
    assert [other.reset("Varied-v0", seed).features[0] for seed in SEEDS[::-1]] == starts[::-1]
    assert one.restoring.startswith("state")


def test_an_environment_that_takes_only_32_bits_gets_seeds_that_keep_the_splits_apart():
    simulator, env = simulator_of("ShortSeed-v0"), gymnasium.make("ShortSeed-v0")
    for split, number in (("train", 0), ("validation", 1), ("test", 2)):
        seed = scene_seed(split, 0, "ShortSeed-v0", 0)
        assert simulator.native_seed(seed) >> 29 == number
        expected, _ = env.reset(seed=simulator.native_seed(seed))
        assert simulator.reset("ShortSeed-v0", seed).features == expected
    assert simulator_of("Drift-v0").native_seed(seed) == seed


def test_running_statistics_are_warm_in_every_scene():
    simulator = simulator_of("Normalised-v0")
    starts = [simulator.reset("Normalised-v0", seed).features[0] for seed in SEEDS]
    # From an empty past, every start would be one deviation from the mean.
    assert len({round(abs(start), 1) for start in starts}) > 4


def test_a_far_off_float64_keeps_its_small_changes():
    far, near = (player_of(task).simulator for task in ("Far-v0", "Drift-v0"))
    translator = create_translator("gymnasium", IMPORTS, ["Far-v0"], far.schema)
    assert translator.schema == far.schema
    for seed in SEEDS:
        seen, at = far.reset("Far-v0", seed).features, near.reset("Drift-v0", seed).features
        assert far.observation_to_native(far.reset("Far-v0", seed), None) - 1e9 == pytest.approx(at)
        native, _ = gymnasium.make("Far-v0").reset(seed=seed)
        assert translator.from_native("Far-v0", native).features == seen


def test_a_picture_is_a_camera_and_a_thumbnail_and_follows_a_restore():
    simulator, camera = simulator_of("Screen-v0"), CameraRecipe(name="pixels_top", size=80)
    seen = simulator.reset("Screen-v0", 1)
    native, _ = gymnasium.make("Screen-v0").reset(seed=1)
    assert "pixels_top" in camera_names(simulator)
    assert len(seen.features) == 16 * 16 * 3 + 64 and seen.features.max() == 255 / 5
    start, first = simulator.snapshot(), take_picture(simulator, camera)
    assert np.array_equal(first[8:72], native["pixels"]["top"])
    simulator.step(FORWARD)
    assert not np.array_equal(take_picture(simulator, camera), first)
    simulator.restore(start)
    assert np.array_equal(take_picture(simulator, camera), first)


def test_text_that_varies_is_in_the_features():
    simulator = simulator_of("Screen-v0")
    words = np.char.startswith(simulator.schema.features, "Screen-v0.order")
    assert (
        len({simulator.reset("Screen-v0", seed).features[words].tobytes() for seed in SEEDS}) == 2
    )
    assert not simulator.instructions("Screen-v0")


@pytest.mark.slow
def test_minigrids_mission_is_its_instruction_and_its_small_image_is_state():
    task = "MiniGrid-DoorKey-6x6-v0"
    simulator = create_simulator("gymnasium", {"imports": ["minigrid"]}, [task])
    native, _ = gymnasium.make(task).reset(seed=3)
    assert simulator.instructions(task) == (native["mission"],)
    image = np.char.startswith(simulator.schema.features, f"{task}.image")
    assert np.array_equal(simulator.reset(task, 3).features[image], native["image"].ravel())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "package"),
    [
        ("Pendulum-v1", "gymnasium"),
        ("LunarLander-v3", "gymnasium"),
        ("gym_pusht/PushT-v0", "gym_pusht"),
        pytest.param("dm_control/cartpole-swingup-v0", "shimmy", marks=pytest.mark.render),
    ],
)
def test_any_environment_that_renders_is_drawn_and_nothing_changes(task, package):
    simulator = create_simulator("gymnasium", {"imports": [package]}, [task])
    action = Action(0, 0, np.ones(simulator.action_spec.max_coordinates, np.float32))
    simulator.reset(task, 0)
    start, first = simulator.snapshot(), simulator.render(200)
    assert first.shape == (200, 200, 3) and simulator.snapshot() == start
    reached = [simulator.step(action) for _ in range(10)][-1]
    moved = np.abs(simulator.render(200) - first.astype(int))
    simulator.restore(start)
    # PushT draws its outlines in the order of a set.
    assert np.abs(simulator.render(200) - first.astype(int)).max() < moved.max() / 2
    again = [simulator.step(action) for _ in range(10)][-1]
    assert np.array_equal(again.observation.features, reached.observation.features)
