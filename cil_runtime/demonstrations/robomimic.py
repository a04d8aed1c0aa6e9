"""Reads an HDF5 file as robomimic and LIBERO write it: a group `data/demo_N` for each episode."""

import json
import logging
import math
import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import h5py
from PIL import Image

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.demonstrations.recording import Contents, Episode, Place, as_rows, is_raster

log = logging.getLogger(__name__)

# What h5py raises for a damaged file, a link to itself, or an item of another kind than expected.
_UNREADABLE = (OSError, RuntimeError, LookupError, AttributeError, TypeError, ValueError)


@contextmanager
def open_robomimic(path: Path, url: str, subset: str | None = None) -> Iterator["Robomimic"]:
    if not h5py.is_hdf5(path):
        kind = "a zip archive, as NumPy's .npz is" if zipfile.is_zipfile(path) else "not HDF5"
        raise CilError(
            Reason.UNSUPPORTED_FORMAT,
            f"{url} is {kind}. cil reads a LeRobot folder, or an HDF5 file that has the arrays "
            "data/demo_N/obs and data/demo_N/actions for each episode",
        )
    try:
        file = h5py.File(path, "r", locking=False)
    except OSError as error:
        raise CilError(Reason.DAMAGED_DATA, f"{url} isn't a whole HDF5 file: {error}") from error
    with file:
        yield Robomimic(file, url, subset)


class Robomimic:
    """The first episode says which keys there are."""

    def __init__(self, file: Any, url: str, subset: str | None) -> None:
        try:
            self._names = sorted(_episodes_in(file, url, subset), key=_by_number)
        except _UNREADABLE as error:
            message = f"{url} is damaged: data/ or mask/ can't be read: {error}"
            raise CilError(Reason.DAMAGED_DATA, message) from error
        self._data, self._url = file["data"], url
        # LIBERO keeps robosuite's pictures as they come, and OpenGL's start at the bottom.
        usual = "opengl" if "problem_info" in self._data.attrs else ""
        convention = self._data.attrs.get("macros_image_convention", usual)
        self._upside_down = convention in ("opengl", b"opengl")
        place = Place(url, self._names[0])
        with _reading(place):
            arrays = dict(_arrays_in([self._group(place)], place))
        seen = {key: key.removeprefix("obs/") for key in arrays if key.split("/")[0] == "obs"}
        if not (seen or "states" in arrays):
            raise place.fault("it has no `obs`, as an array or a group of arrays")
        numeric = {key: a for key, a in arrays.items() if a.ndim and a.dtype.kind in "biuf"}
        shown = [key for key in seen if _holds_pictures(arrays[key])]
        self._cameras = {seen[key].removesuffix("_image"): key for key in shown}
        states = {
            key: name
            for key, name in seen.items()
            if key in numeric and key not in shown and not is_raster(key, arrays[key].shape[1:])
        }
        rate = _noted(self._data, "env_args", "env_kwargs", "control_freq")
        self.contents = Contents(
            first=place,
            episodes=len(self._names),
            widths={key: math.prod(array.shape[1:]) for key, array in numeric.items()},
            observations=states,
            cameras=list(self._cameras),
            action_key="actions",
            reward_key="rewards",
            frames_per_second=rate if isinstance(rate, int | float) and rate > 0 else None,
            whole_numbers={key for key, array in numeric.items() if array.dtype.kind != "f"},
            left_out=[key for key in seen if key not in states and key not in shown],
        )

    def episodes(self, keys: Sequence[str], cameras: Sequence[str]) -> Iterator[Episode]:
        for name in self._names:
            place = Place(self._url, name)
            with _reading(place):
                episode = self._episode(self._group(place), place, keys, cameras)
            yield episode

    def _group(self, place: Place) -> Any:
        group = _item(self._data, place.episode, place)
        if not isinstance(group, h5py.Group):
            raise place.fault("it isn't a group with actions and obs")
        return group

    def _episode(
        self, group: Any, place: Place, keys: Sequence[str], cameras: Sequence[str]
    ) -> Episode:
        arrays = {
            key: _item(group, key, place) for key in (*keys, *map(self._cameras.get, cameras))
        }
        for key, array in arrays.items():
            if not (isinstance(array, h5py.Dataset) and array.ndim):
                raise place.fault(f"{key} isn't an array with a row for each frame")
        count = group.attrs.get("num_samples", len(arrays[keys[0]]))
        try:
            frames = int(count)
        except (TypeError, ValueError, OverflowError):
            raise place.fault(f"its num_samples is {count!r}, not a number of frames") from None
        if not frames:
            raise place.fault("it has no frames")
        widths, model = self.contents.widths, group.attrs.get("model_file")
        return Episode(
            place,
            self._sentence(group, place),
            {key: as_rows(arrays[key][()], key, (frames, widths[key]), place) for key in keys},
            {name: self._pictures(arrays[self._cameras[name]], frames, place) for name in cameras},
            model.decode() if isinstance(model, bytes) else model,
        )

    def _sentence(self, group: Any, place: Place) -> str | None:
        own = _noted(group, "ep_meta", "lang")
        if not isinstance(own, str | None):
            raise place.fault(f"the lang of its ep_meta is {own!r}, not one sentence")
        shared = _noted(self._data, "problem_info", "language_instruction") or ""
        words = shared if isinstance(shared, list) else [shared]
        return own or " ".join(map(str, words)).strip('"') or None

    def _pictures(self, array: Any, frames: int, place: Place) -> Iterator[Image.Image]:
        if not _holds_pictures(array) or len(array) != frames:
            raise place.fault(f"{array.name} is {array.dtype} {array.shape}, not {frames} pictures")
        # A chunk spans many frames, so reading them one by one would unpack it again for each.
        with _reading(place):
            pixels = array[()]
        if pixels.ndim == 4 and pixels.shape[3] > 4:
            pixels = pixels.transpose(0, 2, 3, 1)
        for picture in pixels[:, ::-1] if self._upside_down else pixels:
            grey = picture.shape[2:] == (1,)
            yield Image.fromarray(picture[..., 0] if grey else picture).convert("RGB")


def _episodes_in(file: Any, url: str, subset: str | None) -> list[str]:
    data, masks = file.get("data"), file.get("mask", {})
    if subset and subset not in (*masks, "all"):
        raise CilError(
            Reason.INVALID_SETTINGS,
            f"spec.demonstrations.subset: {url} has no mask/{subset}; choose from "
            f"{', '.join([*masks, 'all'])}",
        )
    names = list(data) if isinstance(data, h5py.Group) else []
    if names and (subset := subset or "train") in masks:
        names = list(set(masks[subset].asstr()[()]))
        log.info("reading the %d of %d episodes in mask/%s", len(names), len(data), subset)
    if not names:
        raise CilError(
            Reason.INVALID_SETTINGS,
            f"{url} has no episodes{f' in mask/{subset}' * (subset in list(masks))}; each is a "
            "group like data/demo_0, with actions and obs",
        )
    return names


def _by_number(name: str) -> list[str | int]:
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]


def _item(group: Any, key: str | None, place: Place) -> Any:
    link = group.get(key, getlink=True)
    if link is None:
        raise place.fault(f"the key {key} is missing")
    try:
        return group[key]
    except (KeyError, RuntimeError):
        if isinstance(link, h5py.HardLink):
            raise
        target = f"{link.path} in {link.filename}" if hasattr(link, "filename") else link.path
        raise place.fault(
            f"{group.name}/{key} is a link to {target}, which leads nowhere"
        ) from None


def _arrays_in(groups: list[Any], place: Place, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """All below the last of `groups`, each of which is within the one before."""
    for name in groups[-1]:
        item = _item(groups[-1], name, place)
        if isinstance(item, h5py.Dataset):
            yield f"{prefix}{name}", item
        elif item in groups:
            raise place.fault(f"{prefix}{name} is a link back to a group that holds it: a cycle")
        elif isinstance(item, h5py.Group):
            yield from _arrays_in([*groups, item], place, f"{prefix}{name}/")


def _holds_pictures(array: Any) -> bool:
    """Bytes in RGB; or if they are large, also grey, RGBA or with their channels first."""
    if array.dtype != "uint8" or array.ndim not in (3, 4):
        return False
    shape = array.shape[1:]
    channels = {shape[0], shape[-1]} if array.ndim == 4 else {1}
    return bool(shape[2:] == (3,) or (is_raster("", shape) and channels & {1, 3, 4}))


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
    except _UNREADABLE as error:
        raise place.fault(f"it can't be read: {error}") from error
