"""Turns sentences into vectors, with a frozen pretrained model and a learned projection."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn

from cil_runtime.model.config import Pretrained
from cil_runtime.model.senses.pretrained import build_model, build_tokenizer

_MOST_TOKENS = 128
_MOST_REMEMBERED = 4096
# As large as the wordings' own spread. It keeps the projection from relying on directions in which
# the few wordings of training happen not to differ.
_NOISE = 1.0


class TextEncoder(nn.Module):
    """Each sentence is read alone and once, so its vector doesn't depend on the batch."""

    centre: Tensor
    spread: Tensor

    def __init__(self, described: Pretrained, width: int) -> None:
        super().__init__()
        model = build_model(described)
        self.model = model.requires_grad_(False)
        longest = getattr(model.config, "max_position_embeddings", _MOST_TOKENS)
        self._tokenizer = build_tokenizer(described, min(longest, _MOST_TOKENS))
        size = model.config.hidden_size
        self.register_buffer("centre", torch.zeros(size))
        self.register_buffer("spread", torch.ones(()))
        self.project = nn.Linear(size, width)
        self._read: dict[str, Tensor] = {}

    def fit(self, wordings: Iterable[str]) -> None:
        """Standardise by the wordings of training, which are alike in most respects."""
        vectors = torch.stack([self._vector(sentence) for sentence in wordings])
        self.centre.copy_(vectors.mean(0))
        self.spread.copy_((vectors - self.centre).square().mean().sqrt().clamp(min=0.01))

    def forward(self, sentences: Sequence[str]) -> Tensor:
        vectors = torch.stack([self._vector(sentence) for sentence in sentences])
        vectors = (vectors.to(self.centre.device) - self.centre) / self.spread
        if self.training:
            vectors = vectors + _NOISE * torch.randn_like(vectors)
        projected: Tensor = self.project(vectors)
        return projected

    def _vector(self, sentence: str) -> Tensor:
        if sentence not in self._read:
            if len(self._read) == _MOST_REMEMBERED:
                self._read.clear()
            device = self.centre.device
            # GPT-2 has no tokens for an empty text.
            tokens = torch.tensor([self._tokenizer.encode(sentence).ids or [0]], device=device)
            with torch.no_grad(), torch.autocast(device.type, enabled=False):
                states = self.model.eval()(input_ids=tokens).last_hidden_state
            self._read[sentence] = states[0].mean(0).cpu()
        return self._read[sentence]
