"""Turns one camera's pictures into a vector, in the light of the task."""

import inspect
from itertools import pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from cil_runtime.formats.camera_encoder import CameraOptions
from cil_runtime.model.config import Pretrained
from cil_runtime.model.senses.pretrained import build_model

_PATCH = 4
_KEYPOINTS = 16
_TOKEN_WIDTH = 32


class Picture(NamedTuple):
    """Bytes `[N, H, W, 3]`, which times `gain [N, 1, 1, 3]` are in about [0, 1]."""

    images: Tensor
    gain: Tensor
    rows: Tensor
    """Where each row `[N, H]` was before the shift, in [-1, 1]."""
    columns: Tensor


def prepared(images: Tensor, options: CameraOptions, *, augment: bool) -> Picture:
    """A shift repeats the picture's edge."""
    count, size, device = images.shape[0], images.shape[1], images.device
    rows = columns = torch.arange(size, device=device).expand(count, size)
    gain = torch.full((count, 1, 1, 3), 1 / 255, device=device)
    if augment:
        if reach := round(options.shift * size):
            offsets = torch.randint(-reach, reach + 1, (2, count, 1), device=device)
            rows, columns = (rows + offsets).clamp(0, size - 1)
            each = torch.arange(count, device=device)[:, None, None]
            source = (each * size + rows[:, :, None]) * size + columns[:, None, :]
            images = images.reshape(-1, 3).index_select(0, source.flatten()).view(images.shape)
        gain = gain * (1 + options.colour * (2 * torch.rand(count, 1, 1, 3, device=device) - 1))
    return Picture(images, gain, rows * (2 / size) - 1, columns * (2 / size) - 1)


class Modulation(nn.Linear):
    """Scales and shifts each channel by the context (FiLM). At first it changes nothing."""

    def __init__(self, context: int, channels: int) -> None:
        super().__init__(context, 2 * channels)
        nn.init.zeros_(self.weight)
        nn.init.zeros_(self.bias)

    def apply_to(self, maps: Tensor, context: Tensor) -> Tensor:
        scale, shift = self(context)[:, :, None, None].chunk(2, 1)
        scaled: Tensor = maps * (1 + scale)
        return scaled.add_(shift)


class Convolutions(nn.Module):
    """Small enough for a CPU. It gives its last maps, and the centres of some of its first.

    The first layer reads patches that don't overlap, which halves the cost. It is also told where
    each patch was before the shift, so that a fixed camera still shows where things are.
    """

    def __init__(self, size: int, options: CameraOptions, context: int) -> None:
        super().__init__()
        first, *_, last = widths = options.channels
        self.patches = nn.Linear(3 * _PATCH**2, first, bias=False)
        self.places = nn.Parameter(0.3 * torch.randn(2, first, 1, 1))
        self.layers = nn.ModuleList(
            nn.Conv2d(before, after, 3, 2, 1, bias=False) for before, after in pairwise(widths)
        )
        self.norms = nn.ModuleList(map(nn.BatchNorm2d, widths))
        self.modulations: Any = nn.ModuleList(Modulation(context, width) for width in widths)
        # Never called: it gives the weights the shape that stored policies have.
        self.keypoints: Any = nn.Conv2d(first, _KEYPOINTS, 1)
        self._side = -(-size // _PATCH)
        self.output = nn.Linear(
            last * (-(-self._side // 2 ** len(self.layers))) ** 2, options.width
        )
        self.from_keypoints = nn.Linear(2 * _KEYPOINTS, options.width, bias=False)

    def forward(self, picture: Picture, context: Tensor) -> Tensor:
        # Passes over the largest arrays cost more than arithmetic, so most are matrix products.
        gain = picture.gain.flatten(1).repeat(1, _PATCH**2)[:, :, None]
        maps = self._as_maps(self._patches_of(picture.images) @ (gain * self.patches.weight.T))
        maps = self.modulations[0].apply_to(self.norms[0](maps), context).relu_()
        cells = maps.permute(0, 2, 3, 1).flatten(1, 2)
        grid = picture.rows[:, ::_PATCH, None], picture.columns[:, None, ::_PATCH]
        where = torch.stack(
            [each.expand(-1, self._side, self._side).flatten(1) for each in grid], 1
        )

        finders = self.keypoints.weight.flatten(1).expand(cells.shape[0], -1, -1)
        heat = torch.baddbmm(self.keypoints.bias[:, None], finders, cells.mT).float().softmax(2)
        centres = (where @ heat.mT).flatten(1)

        places = self.places.flatten(1).expand(cells.shape[0], -1, -1)
        maps = self._as_maps(torch.baddbmm(cells, where.mT, places))
        for number, layer in enumerate(self.layers, start=1):
            maps = self.norms[number](layer(maps))
            maps = self.modulations[number].apply_to(maps, context).relu_()
        encoded: Tensor = self.output(maps.permute(0, 2, 3, 1).flatten(1))
        return encoded + self.from_keypoints(4 * centres)  # type: ignore[no-any-return]

    def _as_maps(self, cells: Tensor) -> Tensor:
        return cells.view(-1, self._side, self._side, cells.shape[2]).permute(0, 3, 1, 2)

    def _patches_of(self, images: Tensor) -> Tensor:
        """`[N, patches, values]`. Gathering bytes is several times as fast as a transposed copy."""
        side, width = self._side, 3 * _PATCH
        if short := side * _PATCH - images.shape[1]:
            images = nn.functional.pad(images, (0, 0, 0, short, 0, short))
        strips = images.reshape(-1, width)
        order = torch.arange(strips.shape[0], device=images.device).view(-1, _PATCH, side).mT
        patches = strips.index_select(0, order.flatten()).view(-1, side * side, _PATCH * width)
        # torch converts bytes to floats one at a time, and by way of shorts with vector code.
        return patches.short().float()


class Backbone(nn.Module):
    """A pretrained image model, convolutional or a transformer, shared by all cameras."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, described: Pretrained, *, frozen: bool) -> None:
        super().__init__()
        self.model, self._frozen = build_model(described).requires_grad_(not frozen), frozen
        self.register_buffer("mean", torch.tensor(described.pixel_mean), persistent=False)
        self.register_buffer("deviation", torch.tensor(described.pixel_deviation), persistent=False)
        # Some transformers take only the size that they were trained at, unless they are asked.
        resizing = "interpolate_pos_encoding"
        asks = resizing in inspect.signature(self.model.forward).parameters
        self._arguments = {resizing: True} if asks else {}
        self.train()

    def train(self, mode: bool = True) -> "Backbone":
        return super().train(mode and not self._frozen)

    def forward(self, pixels: Tensor) -> Tensor:
        """`[N, channels, places, 1]`"""
        values = ((pixels - self.mean) / self.deviation).permute(0, 3, 1, 2)
        arguments: dict[str, Any] = dict(self._arguments)
        if getattr(self.model.config, "mask_ratio", None) == 0:
            # A masked autoencoder puts the patches in the order of this, or else in a random one.
            patches = (values.shape[-1] // self.model.config.patch_size) ** 2
            arguments["noise"] = torch.arange(patches, device=values.device).expand(len(values), -1)
        states: Tensor = self.model(pixel_values=values, **arguments).last_hidden_state
        return (states.flatten(2) if states.dim() == 4 else states.transpose(1, 2))[..., None]

    def shape_for(self, size: int) -> tuple[int, int]:
        """The channels and places that a picture gives."""
        training = self.training
        with torch.no_grad():
            _, channels, places, _ = self.eval()(torch.zeros(1, size, size, 3)).shape
        self.train(training)
        return channels, places


class BackboneHead(nn.Module):
    """Narrows each place of a backbone's output, and keeps the places apart."""

    def __init__(self, channels: int, places: int, width: int, context: int) -> None:
        super().__init__()
        self.narrow = nn.Sequential(
            nn.Conv2d(channels, _TOKEN_WIDTH, 1), nn.GroupNorm(1, _TOKEN_WIDTH)
        )
        self.modulation = Modulation(context, _TOKEN_WIDTH)
        self.output = nn.Linear(_TOKEN_WIDTH * places, width)

    def forward(self, states: Tensor, context: Tensor) -> Tensor:
        maps = self.modulation.apply_to(self.narrow(states), context).relu()
        encoded: Tensor = self.output(maps.flatten(1))
        return encoded
