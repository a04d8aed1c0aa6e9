"""Deletes a round: only the files that a loop writes, and never through a link."""

import re
from contextlib import suppress

from cil_runtime.api.location import Location
from cil_runtime.formats.loops import round_folder
from cil_runtime.storage import Store

_WRITTEN = re.compile(
    r"""position\.npz
    | dataset/ (manifest\.json | manifests/\d+\.json
                | (shards|pictures)/[\w-]+-\d{6,}-[0-9a-f]{16}\.parquet)
    | run/ ((run|episodes)\.json | policy/(policy\.json|weights\.safetensors)
            | checkpoints/step-\d+-[0-9a-f]+\.safetensors | tensorboard/events\.out\.tfevents[.\d]+)
    | (.*/)? \.([0-9a-f]{32}\.partial | (cil|manifest\.json|run\.json)\.lock)
    """,
    re.VERBOSE,
)


def delete_round(store: Store, number: int) -> None:
    folder, root = round_folder(number), Location(uri=store.uri).path
    if root is None:
        for entry in list(store.list(folder)):
            if _WRITTEN.fullmatch(entry.key.removeprefix(f"{folder}/")):
                store.delete(entry.key)
    elif not (top := root / folder).is_symlink():
        # A folder comes after all that it holds, and `**` doesn't enter a link.
        for path in [*sorted(top.rglob("*"), reverse=True), top]:
            if _WRITTEN.fullmatch(path.relative_to(top).as_posix()) and not path.is_symlink():
                store.delete(path.relative_to(root).as_posix())
            else:
                with suppress(OSError):
                    path.rmdir()
