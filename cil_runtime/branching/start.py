"""Starts the simulator and the policy that a recipe names."""

import logging
from typing import TYPE_CHECKING

from cil_runtime.api.dataset import SCENES_PER_SHARD
from cil_runtime.api.errors import CilError, Reason
from cil_runtime.api.location import Location
from cil_runtime.branching.driver import lanes_for
from cil_runtime.branching.player import Player, naming_scenes
from cil_runtime.datasets.manifest import GENERATOR_VERSION, DatasetIdentity
from cil_runtime.formats.recipes import DatasetRecipe
from cil_runtime.simulators.batch import open_batch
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
) -> tuple[Player, DatasetIdentity]:
    """A player in this process, and the identity of the scenes that it would make.

    A dataset that has been `begun` keeps its lanes, and its place among the generator's versions.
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
    batch = open_batch(simulator)
    lanes = begun.lanes if begun else lanes_for(batch, SCENES_PER_SHARD, recipe.k, policy, teacher)
    identity = DatasetIdentity(
        recipe=recipe,
        generator_version=begun.generator_version if begun else GENERATOR_VERSION,
        simulator_version=simulator.version,
        policy_digest=policy.weights_digest if policy else None,
        observation_schema=simulator.schema,
        action_spec=simulator.action_spec,
        lanes=lanes,
        teacher_digest=teacher.weights_digest if teacher else None,
    )
    return Player(batch, recipe, policy, teacher, lanes or 1), identity


def check_first_scene(simulator: Simulator, recipe: DatasetRecipe, *, driven: bool) -> None:
    """What a simulator can say only once it has been reset."""
    task = recipe.tasks[0]
    with naming_scenes(task, [0]):
        simulator.reset(task, scene_seed("train", recipe.seed, task, 0))
        unlabelled = recipe.k == 1 and not (driven or recipe.online) and simulator.expert() is None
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
