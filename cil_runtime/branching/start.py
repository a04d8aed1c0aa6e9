"""Starts the simulator and the policy that a recipe names."""

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.api.location import Location
from cil_runtime.branching.player import GENERATOR_VERSION, ScenePlayer
from cil_runtime.datasets.manifest import DatasetIdentity
from cil_runtime.formats.recipes import DatasetRecipe
from cil_runtime.simulators.contract import declaration_faults
from cil_runtime.simulators.registry import create_simulator


def start_player(
    recipe: DatasetRecipe, policy_at: Location | None
) -> tuple[ScenePlayer, DatasetIdentity]:
    """A player in this process, and the identity of the scenes that it would make."""
    policy = None
    if policy_at is not None:
        # Only a policy is worth the seconds and the memory that importing torch takes.
        import torch

        from cil_runtime.model import load_policy

        # The number of threads can change how a sum is rounded.
        torch.set_num_threads(1)
        policy = load_policy(policy_at)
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
    if policy is not None:
        policy.check(simulator.schema, simulator.action_spec, recipe.tasks)
    identity = DatasetIdentity(
        recipe=recipe,
        generator_version=GENERATOR_VERSION,
        simulator_version=simulator.version,
        policy_digest=policy.weights_digest if policy else None,
        observation_schema=simulator.schema,
        action_spec=simulator.action_spec,
    )
    return ScenePlayer(simulator, recipe, policy), identity
