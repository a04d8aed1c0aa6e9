"""A worker: one live simulator that plays scenes and writes them as shards. It knows no Ray."""

import os
import time
from dataclasses import dataclass

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.api.location import Location
from cil_runtime.api.recipes import DatasetRecipe
from cil_runtime.datasets.manifest import CURRENT_KEY, Identity, Shard
from cil_runtime.datasets.scene import Scene
from cil_runtime.datasets.shards import build_shard
from cil_runtime.generation.plan import Unit
from cil_runtime.generation.player import GENERATOR_VERSION, ScenePlayer
from cil_runtime.simulators.registry import create_simulator
from cil_runtime.storage import open_store


@dataclass(frozen=True)
class WorkerSettings:
    """What every worker of one attempt is told."""

    recipe: DatasetRecipe
    storage: Location
    policy: Location | None = None
    home: str | None = None
    """The user's HOME, where Ray was started under another."""


@dataclass(frozen=True)
class Written:
    """All that goes back to the driver about a shard."""

    shard: Shard
    upload_seconds: float
    repeated_requests: int


def start_player(recipe: DatasetRecipe, policy_at: Location | None) -> tuple[ScenePlayer, Identity]:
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
    if policy is not None:
        policy.check(simulator.schema, simulator.action_spec, recipe.tasks)
    identity = Identity(
        recipe=recipe,
        generator_version=GENERATOR_VERSION,
        simulator_version=simulator.version,
        policy_digest=policy.weights_digest if policy else None,
        observation_schema=simulator.schema,
        action_spec=simulator.action_spec,
    )
    return ScenePlayer(simulator, recipe, policy), identity


class Worker:
    """Call `start` once. Then for each unit, `play` its scenes in order, and `write` them."""

    def start(self, settings: WorkerSettings) -> Identity:
        if settings.home is not None:
            os.environ["HOME"] = settings.home
        self._store = open_store(settings.storage)
        self._store.check_access()
        self._player, identity = start_player(settings.recipe, settings.policy)
        self._with_policy = settings.policy is not None
        self._scenes: list[Scene] = []
        self._sees_dataset = False
        return identity

    def play(self, task: str, indices: range) -> float:
        """Returns the seconds that a scene took, on average."""
        if not self._sees_dataset:
            self._check_same_store()
        began = time.monotonic()
        self._scenes += [self._player.play(task, index) for index in indices]
        return (time.monotonic() - began) / len(indices)

    def write(self, unit: Unit) -> Written:
        """If storage fails the scenes are kept, so this can be called again."""
        shard, data = build_shard(self._scenes, with_policy=self._with_policy)
        if unit.repairs and unit.repairs.content_digest != shard.content_digest:
            raise CilError(
                Reason.NOT_REPRODUCIBLE,
                f"{self._store.url(unit.repairs.key)} is damaged, and its scenes come out "
                f"differently here, so it was not replaced. It was made on "
                f"{unit.repairs.platform}; this is {shard.platform}",
            )
        began, retries = time.monotonic(), self._store.retries
        self._store.write(shard.key, data)
        self._scenes = []
        return Written(shard, time.monotonic() - began, self._store.retries - retries)

    def _check_same_store(self) -> None:
        if self._store.read_tagged(CURRENT_KEY) is None:
            raise CilError(
                Reason.INVALID_SETTINGS,
                f"a worker doesn't see the dataset that the driver began at {self._store.uri}; "
                "use S3, or a folder that every Ray node mounts at the same path",
            )
        self._sees_dataset = True
