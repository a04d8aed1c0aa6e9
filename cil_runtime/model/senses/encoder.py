"""The built-in encoder `camera`: pictures, features, and the task or its sentence."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from cil_runtime.formats.camera_encoder import CameraOptions
from cil_runtime.model.batch import ObservationBatch
from cil_runtime.model.config import Inputs
from cil_runtime.model.senses.pretrained import copy_weights
from cil_runtime.model.senses.text import TextEncoder
from cil_runtime.model.senses.vision import Backbone, BackboneHead, Convolutions, prepared

_CONTEXT = 32


class CameraEncoder(nn.Module):
    """The sentence, or without one the task, steers what each camera's layers look for."""

    def __init__(
        self, inputs: Inputs, features: int, tasks: Sequence[str], options: CameraOptions
    ) -> None:
        super().__init__()
        self._inputs, self._options, self._tasks = inputs, options, tasks
        self.width = width = options.width
        self.text = inputs.text and TextEncoder(inputs.text, _CONTEXT)
        self.task = None if self.text else nn.Embedding(len(tasks), _CONTEXT)
        self.backbone = inputs.backbone and Backbone(inputs.backbone, frozen=options.frozen)
        self.cameras = nn.ModuleList(
            BackboneHead(*self.backbone.shape_for(camera.size), width, _CONTEXT)
            if self.backbone
            else Convolutions(camera.size, options, _CONTEXT)
            for camera in inputs.cameras
        )
        self.direct = nn.Linear(features + _CONTEXT, width)
        self.norm = nn.LayerNorm(width)

    def load_pretrained(self) -> None:
        options = self._options
        if self.backbone and (described := self._inputs.backbone):
            copy_weights(self.backbone.model, described, options.backbone or "", "backbone")
        if self.text and (described := self._inputs.text):
            copy_weights(self.text.model, described, options.text, "text")
            self.text.fit(each for own in (self._inputs.wordings or {}).values() for each in own)

    def forward(self, seen: ObservationBatch) -> Tensor:
        context = self._context(seen)
        encoded = self.direct(torch.cat([seen.features, context], 1))
        for camera, layers in zip(self._inputs.cameras, self.cameras, strict=True):
            picture = prepared(seen.images[camera.name], self._options, augment=self.training)
            given = self.backbone(picture.images * picture.gain) if self.backbone else picture
            encoded = encoded + layers(given, context)
        return silu(self.norm(encoded))

    def _context(self, seen: ObservationBatch) -> Tensor:
        context: Tensor = self.text(seen.instructions) if self.text else self.task(seen.task)  # type: ignore[misc]
        return context
