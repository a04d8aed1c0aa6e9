"""Works out which of a recording's columns are the observation that a policy will be given."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from cil_runtime.api.errors import CilError, Reason, suggestion
from cil_runtime.demonstrations.recording import Contents, Episode
from cil_runtime.simulators.native import NativeLayout
from cil_runtime.spaces import Observations, ObservationSchema
from cil_runtime.spaces.flat import observation_names, unflatten_observations

log = logging.getLogger(__name__)

_FIELD = "spec.demonstrations.observationKeys"
_LEROBOT_STATE = ["observation.state", "observation.environment_state"]


@dataclass(frozen=True)
class ObservationReader:
    keys: Sequence[str]
    schema: ObservationSchema
    layout: NativeLayout | None = None
    """Set if the keys hold the environment's own observation, and not cil's features."""
    columns: Sequence[int] | None = None
    """The columns to take from the joined keys, if they were matched to features by name."""
    guessed_order: bool = False

    def read(self, episode: Episode) -> Observations:
        rows = np.concatenate([episode.columns[key] for key in self.keys], 1)
        if self.columns is not None:
            rows = rows[:, self.columns]
        if self.layout:
            goal = _span(self.layout.parts, "desired_goal")
            if self.guessed_order and np.ptp(rows[:, goal], axis=0).any():
                raise episode.place.fault(
                    f"{' and '.join(self.keys)} isn't in the order {_listed(self.layout.parts)}, "
                    f"since the goal moves; record each part under its own name, or set {_FIELD}",
                    Reason.INVALID_SETTINGS,
                )
            rows = self.layout.features(np, rows)
        return unflatten_observations(rows, self.schema)


def require_key(contents: Contents, key: str, field: str) -> None:
    if key not in contents.widths:
        hint = suggestion(key, contents.widths) or "."
        raise contents.first.fault(
            f"the key {key} is missing{hint} Set {field} from {_listed(contents.widths)}",
            Reason.INVALID_SETTINGS,
        )


def keys_without_simulator(contents: Contents, given: Sequence[str] | None) -> Sequence[str]:
    keys = given or sorted(contents.observations) or _LEROBOT_STATE[:1]
    for key in keys:
        require_key(contents, key, _FIELD)
    return keys


def observation_reader(
    contents: Contents,
    given: Sequence[str] | None,
    schema: ObservationSchema,
    layout: NativeLayout | None,
) -> ObservationReader:
    """Choose the keys: those given, or else by name, or else the only ones of the right width."""
    names = observation_names(schema)
    fitting = {len(names): None} | ({layout.width: layout} if layout else {})
    for key in given or ():
        require_key(contents, key, _FIELD)
    named = [key for key in given or contents.names if set(contents.names.get(key, ())) & {*names}]
    found = {name: at for at, name in enumerate(n for key in named for n in contents.names[key])}
    if found.keys() >= set(names):
        return ObservationReader(named, schema, columns=[found[name] for name in names])
    if given:
        options = [list(given)]
    elif layout and (parts := _keys_of_parts(contents, layout)):
        return ObservationReader(parts, schema, layout)
    else:
        options = [[key] for key in contents.observations]
        options += [_LEROBOT_STATE] * (contents.observations.keys() >= set(_LEROBOT_STATE))
    widths = [sum(contents.widths[key] for key in keys) for keys in options]
    fits = [(keys, width) for keys, width in zip(options, widths, strict=True) if width in fitting]
    if len(fits) != 1:
        raise _unclear(contents, given, [keys for keys, _ in fits], layout, len(names))
    [(keys, width)] = fits
    if not given and (own := fitting[width]) and len(own.parts) > 1:
        log.warning(
            "%s is taken to hold %s, in that order. If it doesn't, record each part under its name",
            " + ".join(keys),
            _listed(own.parts),
        )
    return ObservationReader(keys, schema, fitting[width], guessed_order=not given)


def _keys_of_parts(contents: Contents, layout: NativeLayout) -> list[str] | None:
    by_name = {(name, contents.widths[key]): key for key, name in contents.observations.items()}
    # LeRobot's word for what Gymnasium calls the observation.
    by_name = {
        ("observation", w): k for (name, w), k in by_name.items() if name == "state"
    } | by_name
    keys = [by_name[part] for part in layout.parts.items() if part in by_name]
    return keys if len(keys) == len(layout.parts) else None


def _unclear(
    contents: Contents,
    given: Sequence[str] | None,
    fits: list[list[str]],
    layout: NativeLayout | None,
    features: int,
) -> CilError:
    offered = _listed({key: contents.widths[key] for key in given or contents.observations})
    wanted = f"the environment's {_listed(layout.parts)}, or " if layout else ""
    if fits:
        problem = f"{' and '.join('+'.join(keys) for keys in fits)} could each be the observation"
    else:
        problem = (
            f"a key is missing or has a wrong width: it has {offered or 'no observation'}, and the "
            f"simulator needs {wanted}its {features} features"
        )
    return contents.first.fault(f"{problem}; set {_FIELD}", Reason.INVALID_SETTINGS)


def _span(parts: Mapping[str, int], name: str) -> slice:
    starts = dict(zip(parts, np.cumsum([0, *parts.values()]).tolist(), strict=False))
    return slice(starts[name], starts[name] + parts[name]) if name in parts else slice(0)


def _listed(widths: Mapping[str, int]) -> str:
    return ", ".join(f"{key} ({width})" for key, width in widths.items())
