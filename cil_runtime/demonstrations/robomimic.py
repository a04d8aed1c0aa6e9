"""Reads a robomimic HDF5 file: a group `data/demo_N` for each episode."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import h5py
from PIL import Image

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.demonstrations.recording import Contents, Episode, Place, as_rows


@contextmanager
def open_robomimic(path: Path, url: str) -> Iterator["Robomimic"]:
    try:
        file = h5py.File(path, "r", locking=False)
    except OSError as error:
        raise CilError(Reason.DAMAGED_DATA, f"{url} isn't a whole HDF5 file: {error}") from error
    with file:
        yield Robomimic(file, url)


class Robomimic:
    """The first episode says which keys there are."""

    def __init__(self, file: Any, url: str) -> None:
        self._data, self._url = file.get("data"), url
        if not (isinstance(self._data, h5py.Group) and len(self._data)):
            raise CilError(
                Reason.INVALID_SETTINGS,
                f"{url} has no episodes; each is a group like data/demo_0, with actions and obs",
            )
        self._names = sorted(self._data, key=_by_number)
        place = Place(url, self._names[0])
        with _reading(place):
            arrays = dict(_arrays_in(self._data[place.episode]))
        seen = {key: key.removeprefix("obs/") for key in arrays if key.split("/")[0] == "obs"}
        if not seen:
            raise place.fault(
                "it has no `obs`, as an array or a group of arrays. If robomimic recorded only "
                "states, its dataset_states_to_obs.py adds them"
            )
        widths = {
            key: math.prod(array.shape[1:])
            for key, array in arrays.items()
            if array.ndim in (1, 2) and array.dtype.kind in "biuf"
        }
        self._cameras = {
            name.removesuffix("_image"): key
            for key, name in seen.items()
            if _holds_pictures(arrays[key])
        }
        self.contents = Contents(
            first=place,
            episodes=len(self._names),
            widths=widths,
            observations={key: name for key, name in seen.items() if key in widths},
            cameras=list(self._cameras),
            action_key="actions",
            reward_key="rewards",
            frames_per_second=_noted(self._data, "env_args", "env_kwargs", "control_freq"),
        )

    def episodes(self, keys: Sequence[str], cameras: Sequence[str]) -> Iterator[Episode]:
        for name in self._names:
            place = Place(self._url, name)
            with _reading(place):
                episode = self._episode(self._data[name], place, keys, cameras)
            yield episode

    def _episode(
        self, group: Any, place: Place, keys: Sequence[str], cameras: Sequence[str]
    ) -> Episode:
        for key in (*keys, *map(self._cameras.__getitem__, cameras)):
            if not isinstance(group.get(key), h5py.Dataset):
                raise place.fault(f"the key {key} is missing")
        frames = int(group.attrs.get("num_samples", len(group[keys[0]])))
        if not frames:
            raise place.fault("it has no frames")
        widths = self.contents.widths
        return Episode(
            place,
            _noted(group, "ep_meta", "lang"),
            {key: as_rows(group[key][()], key, (frames, widths[key]), place) for key in keys},
            {name: _pictures(group[self._cameras[name]], frames, place) for name in cameras},
        )


def _by_number(name: str) -> list[str | int]:
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]


def _arrays_in(group: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, item in group.items():
        if isinstance(item, h5py.Group):
            yield from _arrays_in(item, f"{prefix}{name}/")
        else:
            yield f"{prefix}{name}", item


def _holds_pictures(array: Any) -> bool:
    return bool(array.ndim == 4 and array.shape[3] == 3 and array.dtype == "uint8")


def _pictures(array: Any, frames: int, place: Place) -> Iterator[Image.Image]:
    if not _holds_pictures(array) or len(array) != frames:
        raise place.fault(f"{array.name} is {array.dtype} {array.shape}, not {frames} RGB pictures")
    # A chunk spans many frames, so reading them one by one would unpack it again for each.
    with _reading(place):
        pixels = array[()]
    yield from map(Image.fromarray, pixels)


def _noted(group: Any, attribute: str, *path: str) -> Any:
    """A value within an attribute that holds JSON, or None. All such notes are optional."""
    with suppress(LookupError, TypeError, ValueError):
        value = json.loads(group.attrs[attribute])
        for key in path:
            value = value[key]
        return value
    return None


@contextmanager
def _reading(place: Place) -> Iterator[None]:
    try:
        yield
    except (OSError, KeyError, AttributeError, TypeError) as error:
        raise place.fault(f"it can't be read: {error}") from error
