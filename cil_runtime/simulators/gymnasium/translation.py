"""Both directions for one environment, which is made only for its spaces."""

from collections.abc import Mapping, Sequence
from typing import Any

from cil_runtime.formats.recipes import CameraRecipe
from cil_runtime.simulators.gymnasium import catalogue
from cil_runtime.simulators.gymnasium.actions import ActionTranslator
from cil_runtime.simulators.gymnasium.observations import ObservationTranslator
from cil_runtime.simulators.gymnasium.pictures import Pixels, resized
from cil_runtime.simulators.native import NativeLayout
from cil_runtime.simulators.options import parse_options
from cil_runtime.spaces import Action, Observation, ObservationSchema


class Translator:
    def __init__(self, options: Mapping[str, Any], tasks: Sequence[str]) -> None:
        settings = parse_options(catalogue.GymnasiumOptions, {**options, "environment": tasks[0]})
        with catalogue.make(settings) as env:
            self._seen = ObservationTranslator(tasks[0], env.observation_space)
            self.seconds_per_step = catalogue.seconds_per_step(env.unwrapped)
            steps = catalogue.steps_held(settings, self.seconds_per_step)
            self._done = ActionTranslator(tasks[0], env.action_space, steps)
        self.unbatched, self.adopt = self._seen.unbatched, self._seen.adopt
        self.action_spec = self._done.spec

    @property
    def schema(self) -> ObservationSchema:
        return self._seen.schema

    def from_native(self, task: str, observation: Any) -> Observation:
        return self._seen.observation(self._seen.flatten(observation))

    def pictures(self, observation: Any, cameras: Sequence[CameraRecipe]) -> dict[str, Pixels]:
        """Those of `cameras` that the observation holds, at their sizes."""
        own = dict(zip(self._seen.cameras, self._seen.pictures(observation), strict=True))
        return {c.name: resized(own[c.name], c.size) for c in cameras if c.name in own}

    def to_native(self, action: Action) -> Any:
        return self._done.to_native(action)

    def native_layout(self) -> NativeLayout:
        return self._done.layout(self._seen)
