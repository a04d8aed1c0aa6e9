"""Works out which of a recording's columns are the observation that a policy will be given."""

import itertools
import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cil_runtime.api.errors import CilError, Reason, suggestion
from cil_runtime.demonstrations.recording import Contents, Episode, Recording
from cil_runtime.simulators.native import NativeLayout
from cil_runtime.spaces import Observations, ObservationSchema
from cil_runtime.spaces.flat import observation_names, unflatten_observations

log = logging.getLogger(__name__)

_FIELD = "spec.demonstrations.observationKeys"
_MOST_ORDERS = 6


@dataclass(frozen=True)
class ObservationReader:
    keys: Sequence[str]
    schema: ObservationSchema
    layout: NativeLayout | None = None
    """Set if the keys hold the environment's own observation, and not cil's features."""
    columns: Sequence[int] | None = None
    """The columns to take from the joined keys, if they were matched to features by name."""

    def read(self, episode: Episode) -> Observations:
        rows = np.concatenate([episode.columns[key] for key in self.keys], 1)
        if self.columns is not None:
            rows = rows[:, self.columns]
        if self.layout:
            if rows.shape[1] != self.layout.width:
                rows = self._one_hot(rows, self.layout.categories or {}, episode)
            rows = self.layout.features(np, rows)
        return unflatten_observations(rows, self.schema)

    def _one_hot(
        self,
        rows: NDArray[np.float64],
        categories: Mapping[str, Sequence[range | None]],
        episode: Episode,
    ) -> NDArray[np.float64]:
        columns = []
        for column, values in zip(rows.T, itertools.chain(*categories.values()), strict=True):
            if values and len(unknown := np.flatnonzero(~np.isin(column, values))):
                raise episode.place.fault(
                    f"{' + '.join(self.keys)} has {column[unknown[0]]:g} in frame {unknown[0]}, "
                    f"where the environment observes an integer from {values[0]} to {values[-1]}"
                )
            columns.append(column[:, None] == values if values else column[:, None])
        return np.concatenate(columns, 1, dtype=np.float64)


def require_key(contents: Contents, key: str, field: str) -> None:
    if key not in contents.widths:
        hint = suggestion(key, contents.widths) or "."
        raise contents.first.fault(
            f"the key {key} is missing{hint} Set {field} from {_listed(contents.widths)}",
            Reason.INVALID_SETTINGS,
        )


def keys_without_simulator(contents: Contents, given: Sequence[str] | None) -> Sequence[str]:
    if contents.left_out and not given:
        left_out = ", ".join(contents.left_out)
        log.warning("left out, as neither a state nor a colour picture: %s", left_out)
    keys = given or sorted(contents.observations) or ["observation.state"]
    for key in keys:
        require_key(contents, key, _FIELD)
    return keys


def observation_reader(
    recording: Recording,
    given: Sequence[str] | None,
    schema: ObservationSchema,
    layout: NativeLayout | None,
) -> ObservationReader:
    """Choose the keys: those given, or else by name, or else the only one of the right width."""
    contents, names = recording.contents, observation_names(schema)
    for key in given or ():
        require_key(contents, key, _FIELD)
    named = [key for key in given or contents.names if set(contents.names.get(key, ())) & {*names}]
    found = {name: at for at, name in enumerate(n for key in named for n in contents.names[key])}
    if found.keys() >= set(names):
        return ObservationReader(named, schema, columns=[found[name] for name in names])
    # The environment's parts, as Gymnasium flattens them and as it gives them.
    forms = [layout.parts] if layout else []
    if layout and layout.categories:
        forms.append({part: len(each) for part, each in layout.categories.items()})
    for parts in () if given else forms:
        if own := _keys_of_parts(contents, parts):
            return ObservationReader(own, schema, layout)
    fitting = {len(names): None} | {sum(parts.values()): parts for parts in forms}

    def width(keys: Iterable[str]) -> int:
        return sum(contents.widths[key] for key in keys)

    options = [given] if given else [[key] for key in contents.observations]
    fits = [keys for keys in options if width(keys) in fitting]
    if not (fits or given) and width(contents.observations) in fitting:
        fits = list(itertools.islice(itertools.permutations(contents.observations), _MOST_ORDERS))
    if len(fits) != 1:
        raise _unclear(contents, given, fits, forms, len(names))
    [keys] = fits
    if (held := fitting[width(keys)]) and len(held) > 1 and not given:
        _require_one_order(recording, keys[0], held)
    return ObservationReader(keys, schema, layout if held else None)


def _keys_of_parts(contents: Contents, parts: Mapping[str, int]) -> list[str] | None:
    by_name = {(name, contents.widths[key]): key for key, name in contents.observations.items()}
    # LeRobot's word for what Gymnasium calls the observation.
    by_name = {
        ("observation", w): k for (name, w), k in by_name.items() if name == "state"
    } | by_name
    keys = [by_name[part] for part in parts.items() if part in by_name]
    return keys if len(keys) == len(parts) else None


def _require_one_order(recording: Recording, key: str, parts: Mapping[str, int]) -> None:
    """One key holds several parts. A goal stays put in an episode, which rules some orders out."""
    moves = np.zeros(sum(parts.values()), bool)
    for episode in recording.episodes([key], []):
        moves |= np.ptp(episode.columns[key], axis=0) > 0

    def is_possible(order: Sequence[str]) -> bool:
        owners = np.repeat(order, [parts[part] for part in order])
        return not moves[owners == "desired_goal"].any()

    possible = filter(is_possible, itertools.islice(itertools.permutations(parts), 5040))
    orders = list(itertools.islice(possible, _MOST_ORDERS))
    if orders != [tuple(parts)]:
        listed = " or ".join(map(" + ".join, orders)) or "no order of its parts, as the goal moves"
        raise recording.contents.first.fault(
            f"{key} could hold the observation as {listed}. Record each part under its own name, "
            f"or if the order is {_listed(parts)}, set {_FIELD} to [{key}]",
            Reason.INVALID_SETTINGS,
        )


def _unclear(
    contents: Contents,
    given: Sequence[str] | None,
    fits: Sequence[Sequence[str]],
    forms: Sequence[Mapping[str, int]],
    features: int,
) -> CilError:
    offered = _listed({key: contents.widths[key] for key in given or contents.observations})
    wanted = f"the environment's {_listed(forms[-1])}, or " if forms else ""
    if fits:
        problem = f"{' and '.join(map(' + '.join, fits))} could each be the observation"
    else:
        problem = (
            f"a key is missing or has a wrong width: it has {offered or 'no observation'}, and the "
            f"simulator needs {wanted}its {features} features"
        )
    return contents.first.fault(f"{problem}; set {_FIELD}", Reason.INVALID_SETTINGS)


def _listed(widths: Mapping[str, int]) -> str:
    return ", ".join(f"{key} ({width})" for key, width in widths.items())
