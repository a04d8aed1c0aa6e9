"""A time-major GRU whose lanes reset independently, and which can step off any of its states."""

import torch
from torch import Tensor, nn

from cil_runtime.model.encoder import linear


class GRULayer(nn.Module):
    """The equations of `nn.GRUCell`, arranged so that no projection is computed twice."""

    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.from_input = linear(hidden, 3 * hidden)
        self.from_state = linear(hidden, 3 * hidden)

    def forward(self, inputs_TBH: Tensor, reset_before_TB: Tensor, state_BH: Tensor) -> Tensor:
        """The state after each step, `[T, B, H]`."""
        states = []
        resets = reset_before_TB.unsqueeze(-1)
        for projected, reset in zip(self.from_input(inputs_TBH), resets, strict=True):
            state_BH = state_BH.masked_fill(reset, 0.0)
            state_BH = _advance(projected, self.from_state(state_BH), state_BH)
            states.append(state_BH)
        return torch.stack(states)

    def step(self, inputs_BH: Tensor, state_BH: Tensor) -> Tensor:
        return _advance(self.from_input(inputs_BH), self.from_state(state_BH), state_BH)

    def branch(self, inputs_RH: Tensor, states_FH: Tensor, parent_R: Tensor) -> Tensor:
        """One step for each row from its parent's state, which siblings share."""
        projected = self.from_state(states_FH).index_select(0, parent_R)
        return _advance(self.from_input(inputs_RH), projected, states_FH.index_select(0, parent_R))


def _advance(from_input: Tensor, from_state: Tensor, state: Tensor) -> Tensor:
    sizes = [2 * state.shape[-1], state.shape[-1]]
    input_gates, input_new = from_input.split_with_sizes(sizes, -1)
    state_gates, state_new = from_state.split_with_sizes(sizes, -1)
    reset, update = torch.sigmoid(input_gates + state_gates).chunk(2, -1)
    return torch.lerp(torch.tanh(torch.addcmul(input_new, reset, state_new)), state, update)
