"""Updates for a matrix that move it about as far in every direction: one-sided Shampoo.

A few directions, such as a picture's background, hold most of a gradient, and AdamW is slow to
learn the rest. Muon mends that too, but on a CPU it takes longer than a small network's own step.
"""

import torch
from torch import Tensor

MOMENTS = "step", "exp_avg", "covariance", "whitener"
_MOMENTUM, _KEPT = 0.95, 0.8
_NARROWEST, _WIDEST = 16, 320
# The steps between updates of the covariance, and of its root. The first few update both.
_MEASURE_EVERY, _SOLVE_EVERY = 4, 20
# Added to each direction's share of the variance.
_FLOOR = 1e-5
# The root mean square of an update, and the steps until it has that size.
_SIZE, _WARM_UP = 0.4, 100


def can_whiten(weight: Tensor) -> bool:
    """A root takes time by the cube of a side."""
    return _NARROWEST <= min(weight.flatten(1).shape) <= _WIDEST


def first_moments(weight: Tensor) -> dict[str, Tensor]:
    side = len(_turned(weight))
    return {
        "step": weight.new_zeros(()),
        "exp_avg": torch.zeros_like(weight),
        "covariance": weight.new_zeros(side, side),
        "whitener": torch.eye(side, device=weight.device),
    }


def whitened_update(gradient: Tensor, moments: dict[str, Tensor]) -> Tensor:
    """What to subtract at a learning rate of 1. It advances `moments` in place."""
    step, covariance = int(moments["step"].add_(1)), moments["covariance"]
    ahead = gradient.lerp(moments["exp_avg"].lerp_(gradient, 1 - _MOMENTUM), _MOMENTUM)
    rows = _turned(ahead)
    if step % _MEASURE_EVERY == 0 or step < _SOLVE_EVERY:
        covariance.addmm_(rows, rows.T, beta=_KEPT)
    if (step % _SOLVE_EVERY == 0 or step < _SOLVE_EVERY) and (total := covariance.trace()) > 0:
        moments["whitener"].copy_(_inverse_root(covariance / total))
    update = moments["whitener"] @ rows
    update *= _SIZE * min(step / _WARM_UP, 1) / (update.square().mean().sqrt() + 1e-20)
    return (update.T if _by_inputs(gradient) else update).reshape(gradient.shape)


def _inverse_root(covariance: Tensor) -> Tensor:
    """Dead units leave rows of zeros, on which LAPACK fails in float32 without the floor."""
    floored = covariance.double()
    floored.diagonal().add_(_FLOOR)
    shares, directions = torch.linalg.eigh(floored)
    root: Tensor = directions * shares.clamp(min=_FLOOR).rsqrt() @ directions.T
    return root


def _by_inputs(weight: Tensor) -> bool:
    return weight[0].numel() <= _WIDEST


def _turned(weight: Tensor) -> Tensor:
    """A row for each input, or if there are too many, for each output."""
    return weight.flatten(1).T if _by_inputs(weight) else weight.flatten(1)
