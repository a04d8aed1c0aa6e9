"""An encoder of 100 million parameters. Run as a program, it takes plain torch training steps."""

import torch
from torch import nn

WIDTH, LAYERS = 2048, 24


class Large(nn.Module):
    width = WIDTH

    def __init__(self, schema, options):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(WIDTH, WIDTH) for _ in range(LAYERS))

    def forward(self, observations):
        features = observations.features
        return self.deepen(nn.functional.pad(features, (0, WIDTH - features.shape[1])))

    def deepen(self, values):
        for layer in self.layers:
            values = values + 0.1 * layer(values).tanh()
        return values


def main() -> None:
    network = Large(None, {})
    optimiser = torch.optim.AdamW(network.parameters(), fused=True)
    for _ in range(2):
        network.deepen(torch.randn(8, WIDTH)).square().mean().backward()
        optimiser.step()
        optimiser.zero_grad()


if __name__ == "__main__":
    main()
