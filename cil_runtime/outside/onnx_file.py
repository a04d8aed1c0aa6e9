"""An ONNX file: cil's own export, or any graph from an observation to an action."""

import json
import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from cil_runtime.formats.recipes import CameraRecipe
from cil_runtime.outside.actors import Actor
from cil_runtime.outside.environment import Environment
from cil_runtime.spaces import Action, Observations

_TYPES = {"tensor(float)": "float32", "tensor(double)": "float64"}
# What tells the two ends of a recurrent state apart, as in `h_in` and `h_out`.
_DIRECTION = re.compile(r"^(next|new|in|out)_|_(in|out|next|new)$")


class Onnx(Actor):
    """An input with an output of its name is memory, and starts at zero."""

    def __init__(self, path: Path, environment: Environment) -> None:
        # Read on import. Without it, onnxruntime reports its use to its makers.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        self._session = session
        self._inputs = {
            each.name: (
                tuple(size if isinstance(size, int) else None for size in each.shape),
                _TYPES.get(each.type, each.type[len("tensor(") : -1]),
            )
            for each in session.get_inputs()
        }
        self._outputs = [each.name for each in session.get_outputs()]
        by_stem = {_DIRECTION.sub("", name): name for name in self._outputs}
        self._next = {
            n: by_stem[s] for n in self._inputs if (s := _DIRECTION.sub("", n)) in by_stem
        }
        self._state = {
            name: np.zeros([size or 1 for size in shape], dtype)
            for name, (shape, dtype) in self._inputs.items()
            if name in self._next
        }
        self._tasks = json.loads(session.get_modelmeta().custom_metadata_map.get("cil.tasks", "[]"))
        if self._tasks and "base_action" in self._inputs:
            raise ValueError("it only corrects another policy; give the loop that it came from")
        if self._tasks and environment.task not in self._tasks:
            raise ValueError(f"it learned {', '.join(self._tasks)}")

    def act(self, environment: Environment) -> Any:
        named = self._named(environment)
        others = [name for name in self._inputs if name not in self._state and name not in named]
        if len(others) > 1:
            raise ValueError(
                f"only one input can take the observation, and there are {', '.join(others)}"
            )
        named |= {name: environment.flat(self._width(name)) for name in others}
        inputs = {name: self._shaped(name, named[name]) for name in self._inputs if name in named}
        results = self._session.run(None, inputs | self._state)
        outputs = dict(zip(self._outputs, results, strict=True))
        self._state = {name: outputs.pop(after) for name, after in self._next.items()}
        if self._tasks and "kind" in outputs:
            kind, duration, coordinates = (each[0] for each in outputs.values())
            return Action(int(kind), int(duration), coordinates)
        name = next((name for name in outputs if "action" in name.lower()), next(iter(outputs)))
        return _action(outputs[name], environment)

    def _named(self, environment: Environment) -> dict[str, Any]:
        """What there is for the inputs whose names say what they take."""
        named = dict(environment.native) if isinstance(environment.native, dict) else {}
        if self._tasks:
            named = {"task": self._tasks.index(environment.task)}
            named |= vars(Observations.of([environment.observation], environment.simulator.schema))
        elif len(self._inputs) - len(self._state) == 1:
            # The only input may have the name of one part, and take them all.
            [name] = self._inputs.keys() - self._state.keys()
            if self._width(name) == len(environment.flat()):
                return {}
        for name, (shape, _) in self._inputs.items():
            if name.startswith("image_") and name not in named:
                camera = CameraRecipe(name=name.removeprefix("image_"), size=shape[-2])
                named[name] = environment.picture(camera)
        return named

    def _width(self, name: str) -> int | None:
        shape, _ = self._inputs[name]
        return shape[-1] if shape else None

    def _shaped(self, name: str, value: Any) -> Any:
        shape, dtype = self._inputs[name]
        sizes = [size or 1 for size in shape]
        if shape and shape[-1] is None:
            sizes[-1] = np.size(value)
        if np.prod(sizes) != np.size(value):
            raise ValueError(
                f"its input {name} takes {np.prod(sizes)} numbers, and the environment gives "
                f"{np.size(value)}"
            )
        return np.asarray(value, dtype).reshape(sizes)


def _action(output: Any, environment: Environment) -> Any:
    """Scores of discrete actions give the best, and continuous values are clipped."""
    spec, layout = environment.spec, environment.layout
    shape = layout.action_shape if layout else None
    if spec.max_coordinates:
        fits = shape and np.prod(shape) == output.size
        action = output.reshape(shape) if shape and fits else output.ravel()
        environment.from_native(action)
        return environment.clipped(action)
    if output.dtype.kind == "f" and output.size == len(spec.kinds):
        return environment.to_native(Action(int(output.argmax()), 0, np.zeros(0, np.float32)))
    return output.item() if output.size == 1 else output.ravel()
