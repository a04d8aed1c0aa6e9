"""A checkpoint as one safetensors file, which means the same on any number of ranks."""

import json
from dataclasses import dataclass
from typing import Self

import safetensors.torch
import torch
from torch import Tensor

from cil_runtime.formats.documents import Document, parse_document
from cil_runtime.model import ActorCritic, ModelConfig
from cil_runtime.runs.curves import Point
from cil_runtime.runs.record import StoredCheckpoint
from cil_runtime.storage import Store

FORMAT_VERSION = 1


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
    recurrent_state: Tensor
    """`[layers, lanes, hidden]`, over the lanes of all ranks."""
    random_state: Tensor

    def build_model(self) -> ActorCritic:
        model = ActorCritic(self.header.config)
        model.load_state_dict(self.weights)
        return model

    def encode(self) -> bytes:
        tensors = {
            **{f"model/{name}": tensor for name, tensor in self.weights.items()},
            **{f"optimiser/{name}": tensor for name, tensor in self.optimiser.items()},
            "recurrent_state": self.recurrent_state,
            "random_state": self.random_state,
        }
        copies = {
            name: tensor.to("cpu", copy=True).contiguous() for name, tensor in tensors.items()
        }
        return safetensors.torch.save(copies, {"cil": self.header.model_dump_json()})

    @classmethod
    def read(cls, store: Store, stored: StoredCheckpoint) -> Self:
        data = store.read_checked(stored.key, stored.checksum)
        # safetensors offers metadata only for files on disk. The format opens with a JSON's length.
        metadata = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])["__metadata__"]
        url = store.url(stored.key)
        header = parse_document(Header, metadata["cil"].encode(), url, newest=FORMAT_VERSION)
        tensors = safetensors.torch.load(data)

        def under(prefix: str) -> dict[str, Tensor]:
            return {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}

        return cls(
            header,
            under("model/"),
            under("optimiser/"),
            tensors["recurrent_state"],
            tensors["random_state"],
        )

    @classmethod
    def initial(cls, model: ActorCritic, lanes: int) -> Self:
        header = Header(config=model.config, step=0)
        return cls(
            header, model.state_dict(), {}, model.initial_state(lanes), torch.get_rng_state()
        )
