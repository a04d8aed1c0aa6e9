"""An encoder for `spec.model.encoder`: a transformer with one token for each body."""

import torch
from torch import nn


class BodyTransformer(nn.Module):
    """A first token holds the global features, and its output stands for the whole observation."""

    def __init__(self, schema, options):
        super().__init__()
        self.width = options.get("width", 64)
        self.features = nn.Linear(len(schema.features), self.width)
        self.body = nn.Linear(len(schema.body_features), self.width)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(
                self.width,
                nhead=options.get("heads", 4),
                dim_feedforward=2 * self.width,
                dropout=options.get("dropout", 0.0),
                batch_first=True,
                norm_first=True,
            )
            for _ in range(options.get("layers", 2))
        )

    def forward(self, observations):
        summary = self.features(observations.features).unsqueeze(1)
        tokens = torch.cat([summary, self.body(observations.bodies) + summary], dim=1)
        empty = nn.functional.pad(~observations.mask, (1, 0), value=False)
        for layer in self.layers:
            tokens = layer(tokens, src_key_padding_mask=empty)
        return tokens[:, 0]
