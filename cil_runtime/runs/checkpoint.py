"""A checkpoint as one safetensors file, which means the same on any number of ranks."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from torch import Tensor

from cil_runtime.formats.documents import Document, parse_document
from cil_runtime.model import ModelConfig, Policy, State, weights_file
from cil_runtime.runs.curves import Point
from cil_runtime.runs.record import RunRecord, StoredCheckpoint
from cil_runtime.storage import Store

FORMAT_VERSION = 2


class Header(Document):
    """What a checkpoint holds beside tensors."""

    config: ModelConfig
    step: int
    """Also the sampler's position: the plan is a function of the seed and the step."""
    points: tuple[Point, ...] = ()
    """The curves since the checkpoint before, so that a crash can't lose their event file."""


@dataclass(frozen=True)
class Checkpoint:
    """Everything that the next step depends on."""

    header: Header
    weights: dict[str, Tensor]
    optimiser: dict[str, Tensor]
    """Named `parameter/moment`; empty before the first step."""
    state: State
    """The network's state in the lanes of all ranks."""

    def written(self) -> AbstractContextManager[Path]:
        """A temporary file that holds it."""
        tensors = {f"model/{name}": tensor for name, tensor in self.weights.items()}
        tensors |= {f"optimiser/{name}": tensor for name, tensor in self.optimiser.items()}
        tensors |= {f"state/{name}": tensor for name, tensor in self.state.items()}
        return weights_file.written(tensors, {"cil": self.header.model_dump_json()})

    @classmethod
    def read(cls, store: Store, stored: StoredCheckpoint) -> Self:
        with _opened(store, stored) as (header, path):
            if header.format_version == 1:
                [memory] = weights_file.read_tensors(path, "recurrent_state").values()
                state = {"memory": memory.transpose(0, 1)}
            else:
                state = weights_file.read_tensors(path, "state/")
            weights = weights_file.read_tensors(path, "model/")
            return cls(header, weights, weights_file.read_tensors(path, "optimiser/"), state)


def read_header(store: Store, stored: StoredCheckpoint) -> Header:
    """This checks the whole file."""
    with _opened(store, stored) as (header, _):
        return header


def chosen_policy(store: Store, record: RunRecord) -> Policy:
    """The policy of a run: its chosen checkpoint, without all that only training needs."""
    with _opened(store, record.chosen_checkpoint) as (header, path):
        return Policy(header.config, weights_file.read_tensors(path, "model/"), record.provenance)


@contextmanager
def _opened(store: Store, stored: StoredCheckpoint) -> Iterator[tuple[Header, Path]]:
    with store.open_checked(stored.key, stored.checksum) as path:
        text = weights_file.read_metadata(path)["cil"].encode()
        yield parse_document(Header, text, store.url(stored.key), newest=FORMAT_VERSION), path
