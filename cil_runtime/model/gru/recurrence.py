"""A time-major GRU whose lanes reset independently, and which can step off any of its states.

Its gradients are written out. At the default sizes, autograd's bookkeeping for these many small
operations would cost more than their arithmetic.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from cil_runtime.model.encoders import linear

_sigmoid_backward = torch.ops.aten.sigmoid_backward.default
_tanh_backward = torch.ops.aten.tanh_backward.default


class GRULayer(nn.Module):
    """The equations of `nn.GRUCell`. The state stays in float32 under any precision."""

    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.from_input = linear(hidden, 3 * hidden)
        self.from_state = linear(hidden, 3 * hidden)

    def forward(self, projected_TB: Tensor, reset_before_TB: Tensor, state_BH: Tensor) -> Tensor:
        """The state after each step, `[T, B, H]`, given `from_input` of each input."""
        layer = self.from_state
        with torch.autocast("cuda" if state_BH.is_cuda else "cpu", enabled=False):
            states: Tensor = _Unroll.apply(  # type: ignore[no-untyped-call]
                projected_TB.float(), reset_before_TB, state_BH, layer.weight, layer.bias
            )
        return states

    def step(self, inputs_BH: Tensor, state_BH: Tensor) -> Tensor:
        return _advance(self.from_input(inputs_BH), self.from_state(state_BH), state_BH)[0]

    def branch(self, projected_R: Tensor, states_FH: Tensor, parent_R: Tensor) -> Tensor:
        """One step for each row from its parent's state, whose projection siblings share."""
        shared = self.from_state(states_FH).float()
        states: Tensor = _Branch.apply(  # type: ignore[no-untyped-call]
            projected_R.float(), shared, states_FH, parent_R
        )
        return states


class _Cell(NamedTuple):
    """What one step's gradient needs."""

    gates: Tensor
    new: Tensor
    state_new: Tensor
    state: Tensor


def _advance(from_input: Tensor, from_state: Tensor, state: Tensor) -> tuple[Tensor, _Cell]:
    hidden = state.shape[-1]
    input_gates, input_new = from_input.split_with_sizes([2 * hidden, hidden], -1)
    state_gates, state_new = from_state.split_with_sizes([2 * hidden, hidden], -1)
    gates = (input_gates + state_gates).sigmoid_()
    reset, update = gates.split_with_sizes([hidden, hidden], -1)
    new = torch.addcmul(input_new, reset, state_new).tanh_()
    return torch.lerp(new, state, update), _Cell(gates, new, state_new, state)


def _cell_backward(gradient: Tensor, cell: _Cell) -> tuple[Tensor, Tensor, Tensor]:
    """The gradients of `_advance`'s three arguments."""
    reset, update = cell.gates.chunk(2, -1)
    of_state = gradient * update
    of_new = _tanh_backward(gradient - of_state, cell.new)
    of_reset = _sigmoid_backward(of_new * cell.state_new, reset)
    of_update = _sigmoid_backward((cell.state - cell.new).mul_(gradient), update)
    of_input = torch.cat([of_reset, of_update, of_new], -1)
    return of_input, torch.cat([of_reset, of_update, of_new.mul_(reset)], -1), of_state


class _Unroll(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        projected: Tensor,
        reset_before: Tensor,
        state: Tensor,
        weight: Tensor,
        bias: Tensor,
    ) -> Tensor:
        states: list[Tensor] = []
        kept: list[Tensor] = []
        resets, transposed = reset_before.unsqueeze(-1), weight.t()
        for from_input, reset in zip(projected.unbind(), resets.unbind(), strict=True):
            state = state.masked_fill(reset, 0.0)
            state, cell = _advance(from_input, torch.addmm(bias, state, transposed), state)
            states.append(state)
            kept += cell
        ctx.save_for_backward(resets, weight, *kept)
        return torch.stack(states)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradients: Tensor) -> tuple[Tensor | None, ...]:
        resets, weight, *kept = ctx.saved_tensors
        cells = [_Cell(*kept[at : at + 4]) for at in range(0, len(kept), 4)]
        of_inputs, of_projections = [], []
        each = list(gradients.unbind())
        for time in reversed(range(len(cells))):
            of_input, of_projection, of_state = _cell_backward(each[time], cells[time])
            of_inputs.append(of_input)
            of_projections.append(of_projection)
            # The first state comes from the window before, which gradients don't reach.
            if time:
                of_state.addmm_(of_projection, weight).masked_fill_(resets[time], 0.0)
                each[time - 1] = of_state.add_(each[time - 1])
        of_projection = torch.cat(of_projections[::-1])
        of_weight = of_projection.t() @ torch.cat([cell.state for cell in cells])
        return torch.stack(of_inputs[::-1]), None, None, of_weight, of_projection.sum(0)


class _Branch(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, projected: Tensor, shared: Tensor, states: Tensor, parent: Tensor
    ) -> Tensor:
        inherited = shared.index_select(0, parent), states.index_select(0, parent)
        result, cell = _advance(projected, *inherited)
        ctx.save_for_backward(parent, states, *cell)
        return result

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        parent, states, *cell = ctx.saved_tensors
        of_input, *of_inherited = _cell_backward(gradient, _Cell(*cell))
        of_shared, of_states = (
            each.new_zeros(len(states), each.shape[1]).index_add_(0, parent, each)
            for each in of_inherited
        )
        return of_input, of_shared, of_states, None
