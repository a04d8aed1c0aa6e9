"""Starts the simulator and the policy that a recipe names."""

import logging
from typing import TYPE_CHECKING

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.api.location import Location
from cil_runtime.branching import lanes, player
from cil_runtime.branching.lanes import LanePlayer, lanes_for
from cil_runtime.branching.player import ScenePlayer, naming_scenes
from cil_runtime.datasets.manifest import DatasetIdentity
from cil_runtime.formats.recipes import DatasetRecipe
from cil_runtime.simulators.cameras import require_cameras
from cil_runtime.simulators.contract import declaration_faults
from cil_runtime.simulators.protocol import Simulator
from cil_runtime.simulators.registry import create_simulator
from cil_runtime.simulators.seeds import scene_seed

if TYPE_CHECKING:
    from cil_runtime.model import Policy

log = logging.getLogger(__name__)


def start_player(
    recipe: DatasetRecipe,
    policy_at: Location | None,
    begun: DatasetIdentity | None = None,
    teacher_at: Location | None = None,
) -> tuple[ScenePlayer | LanePlayer, DatasetIdentity]:
    """A player in this process, and the identity of the scenes that it would make.

    A dataset that has been `begun` goes on being played in the way that it was.
    """
    policy, teacher = (_load(place) if place else None for place in (policy_at, teacher_at))
    simulator = start_simulator(recipe)
    if recipe.cameras or recipe.k == 1 or any(each and each.cameras for each in (policy, teacher)):
        check_first_scene(simulator, recipe, driven=bool(policy or teacher))
    for field, each in (("spec.policy", policy), ("spec.teacher", teacher)):
        if each:
            each.check(simulator.schema, simulator.action_spec, recipe.tasks)
            require_cameras(simulator, each.cameras, field)
    learned = policy and policy.config.discount
    if learned and recipe.discount not in (None, learned):
        log.warning(
            "spec.discount is %s, but the critic of spec.policy, which ends each score, learned "
            "returns at %s",
            recipe.discount,
            learned,
        )
    count = None
    if begun and begun.recipe.discount == recipe.discount and (begun.lanes or not teacher):
        count = begun.lanes
    elif recipe.discount or teacher or (policy and not policy.acts_alone):
        count = lanes_for(simulator, recipe.k)
    identity = DatasetIdentity(
        recipe=recipe,
        generator_version=(lanes if count else player).GENERATOR_VERSION,
        simulator_version=simulator.version,
        policy_digest=policy.weights_digest if policy else None,
        observation_schema=simulator.schema,
        action_spec=simulator.action_spec,
        lanes=count,
        teacher_digest=teacher.weights_digest if teacher else None,
    )
    if count:
        return LanePlayer(simulator, recipe, policy, count, teacher), identity
    return ScenePlayer(simulator, recipe, policy), identity


def check_first_scene(simulator: Simulator, recipe: DatasetRecipe, *, driven: bool) -> None:
    """What a simulator can say only once it has been reset."""
    task = recipe.tasks[0]
    with naming_scenes(task, [0]):
        simulator.reset(task, scene_seed("train", recipe.seed, task, 0))
        unlabelled = recipe.k == 1 and not driven and simulator.expert() is None
    if unlabelled:
        raise CilError(
            Reason.INVALID_SETTINGS,
            "spec.k: with 1 there is nothing to compare, and this simulator has no expert to label "
            "the frames; raise k, or give a teacher",
        )
    require_cameras(simulator, recipe.cameras or (), "spec.cameras")


def start_simulator(recipe: DatasetRecipe) -> Simulator:
    settings = recipe.simulator
    try:
        simulator = create_simulator(settings.name, settings.options, recipe.tasks)
    except CilError:
        raise
    except Exception as error:
        raise CilError(
            Reason.SIMULATOR_FAILED,
            f"the simulator {settings.name} failed to start: {type(error).__name__}: {error}",
        ) from error
    if faults := "; ".join(declaration_faults(simulator)):
        raise CilError(Reason.SIMULATOR_FAILED, f"the simulator {settings.name} is unfit: {faults}")
    return simulator


def _load(place: Location) -> "Policy":
    # Only a policy is worth the seconds and the memory that importing torch takes.
    import torch

    from cil_runtime.model import load_policy

    # The number of threads can change how a sum is rounded.
    torch.set_num_threads(1)
    return load_policy(place)
