"""Whitened steps, which the matrices of a camera policy take."""

import copy

import pytest
import torch

from cil_runtime.training.optimiser import AdamW


def network_of(inputs, outputs, whitened=True):
    torch.manual_seed(0)
    network = torch.nn.Linear(inputs, outputs)
    network.whitened = ["weight"] * whitened
    return network


def fit(network, optimiser, steps):
    """A linear map, of inputs that vary a hundred times as much in some directions as in others."""
    rng, (outputs, inputs) = torch.Generator().manual_seed(0), network.weight.shape
    turn = torch.linalg.qr(torch.randn(inputs, inputs, generator=rng))[0]
    rows = torch.randn(256, inputs, generator=rng) * torch.logspace(0, -2, inputs) @ turn
    truth = torch.randn(outputs, inputs, generator=rng) / inputs**0.5
    for step in steps:
        (network(rows) - rows @ truth.T).square().mean().backward()
        optimiser.step(0.02 * (1 - step / 300), 1)
    return float((network.weight.detach() - truth).norm() / truth.norm())


def test_faint_directions_are_learned_long_before_adamw_learns_them():
    networks = network_of(32, 16), network_of(32, 16, whitened=False)
    whitened, plain = (fit(each, AdamW(each, {}, 0), range(300)) for each in networks)
    assert whitened < plain / 3


@pytest.mark.parametrize("shape", [(32, 16), (400, 16)])
def test_stored_moments_give_the_same_bits(shape):
    whole, broken = network_of(*shape), network_of(*shape)
    fit(whole, AdamW(whole, {}, 0.1), range(50))
    fit(broken, first := AdamW(broken, {}, 0.1), range(27))
    assert first.moments["weight/whitener"].shape[0] == (32 if shape[0] == 32 else 16)
    fit(broken, AdamW(broken, copy.deepcopy(dict(first.moments)), 0.1), range(27, 50))
    assert torch.equal(whole.weight, broken.weight)


def test_a_run_that_adamw_began_goes_on():
    network = network_of(32, 16, whitened=False)
    before = fit(network, first := AdamW(network, {}, 0), range(30))
    network.whitened = ["weight"]
    assert fit(network, AdamW(network, dict(first.moments), 0), range(30, 300)) < before / 10


def test_a_gradient_of_zero_moves_nothing():
    network = network_of(32, 16)
    before, optimiser = network.weight.clone(), AdamW(network, {}, 0)
    (0 * network.weight.sum()).backward()
    optimiser.step(0.01, 1)
    assert torch.equal(network.weight, before)


@pytest.mark.parametrize("seed", range(8))
def test_dead_inputs_and_a_batch_of_one_leave_the_weights_finite(seed):
    network, rng = network_of(288, 16), torch.Generator().manual_seed(seed)
    optimiser, alive = AdamW(network, {}, 0), torch.rand(288, generator=rng) < 0.1 * (seed + 1)
    for row in torch.randn(4, 288, generator=rng):
        network(row * alive).square().sum().backward()
        optimiser.step(0.01, 1)
    assert network.weight.isfinite().all()
