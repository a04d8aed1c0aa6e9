"""A time-major GRU whose lanes reset independently, and which can step off any of its states."""

import torch
from torch import Tensor, nn

from cil_runtime.model.encoders import linear


class GRULayer(nn.Module):
    """The equations of `nn.GRUCell`. The state stays in float32 under any precision."""

    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.from_input = linear(hidden, 3 * hidden)
        self.from_state = linear(hidden, 3 * hidden)

    def forward(self, projected_TB: Tensor, reset_before_TB: Tensor, state_BH: Tensor) -> Tensor:
        """The state after each step, `[T, B, H]`, given `from_input` of each input."""
        states = []
        for projected, reset in zip(projected_TB.unbind(), reset_before_TB, strict=True):
            state_BH = state_BH.masked_fill(reset[:, None], 0.0)
            state_BH = _advance(projected, self.from_state(state_BH), state_BH)
            states.append(state_BH)
        return torch.stack(states)

    def step(self, inputs_BH: Tensor, state_BH: Tensor) -> Tensor:
        return _advance(self.from_input(inputs_BH), self.from_state(state_BH), state_BH)

    def branch(self, projected_R: Tensor, states_FH: Tensor, parent_R: Tensor) -> Tensor:
        """One step for each row from its parent's state, whose projection siblings share."""
        shared = self.from_state(states_FH).index_select(0, parent_R)
        return _advance(projected_R, shared, states_FH.index_select(0, parent_R))


def _advance(from_input: Tensor, from_state: Tensor, state: Tensor) -> Tensor:
    hidden = state.shape[-1]
    input_gates, input_new = from_input.float().split_with_sizes([2 * hidden, hidden], -1)
    state_gates, state_new = from_state.float().split_with_sizes([2 * hidden, hidden], -1)
    gates = (input_gates + state_gates).sigmoid_()
    reset, update = gates.split_with_sizes([hidden, hidden], -1)
    new = torch.addcmul(input_new, reset, state_new).tanh_()
    return torch.lerp(new, state, update)
