"""The guarantees of the set encoder, the recurrence and the heads."""

import ast
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.distributions import Beta, Categorical

from cil_runtime.api.errors import CilError
from cil_runtime.model import ActionBatch, ObservationBatch, Policy, warm_start
from cil_runtime.model.config import BLIND, Moments
from cil_runtime.model.gru.actor import MAX_CONCENTRATION
from cil_runtime.model.gru.recurrence import GRULayer
from cil_runtime.spaces import Observations
from tests.harness.networks import (
    segment,
    toy,
    toy_config,
    toy_network,
    toy_policy,
    toy_scenes,
    window_of,
)

seeds = st.integers(0, 2**31)
few = settings(max_examples=12)


def inputs(rows):
    schema = toy().schema
    return ObservationBatch(
        torch.randn(rows, len(schema.features)),
        torch.randn(rows, schema.max_bodies, len(schema.body_features)),
        torch.rand(rows, schema.max_bodies) < 0.5,
        torch.randint(2, (rows,)),
    )


def uneven_batch():
    """Lanes that begin in a scene's middle, start another, and end early."""
    first, _, second, third = toy_scenes()
    lanes = [[segment(second, 1), segment(first)], [segment(third, 0, 2)], [segment(third, 2)]]
    return window_of(lanes, toy_config()).batch


@few
@given(seeds)
def test_the_order_of_bodies_does_not_matter(seed):
    model = toy_network(seed)
    seen = inputs(6)
    order = torch.randperm(seen.mask.shape[1])
    shuffled = replace(seen, bodies=seen.bodies[:, order], mask=seen.mask[:, order])
    torch.testing.assert_close(model.encoder(shuffled), model.encoder(seen))


@few
@given(seeds)
def test_masked_slots_reach_neither_output_nor_gradient(seed):
    model, seen = toy_network(seed), inputs(6)
    seen.mask[0] = False
    other = seen.bodies.masked_fill(~seen.mask[..., None], 7).requires_grad_()
    encoded = model.encoder(replace(seen, bodies=other))
    encoded.sum().backward()
    assert torch.equal(encoded, model.encoder(seen))
    assert not other.grad[~seen.mask].any()


def test_a_network_is_given_zeros_for_masked_slots():
    stored = toy_scenes()[0].observation
    poisoned = np.where(stored.mask[..., None], stored.bodies, np.float32(np.nan))
    seen = toy_config().normalisation.apply(replace(stored, bodies=poisoned))
    assert not stored.mask.all() and not seen.bodies[~stored.mask].any()


@few
@given(seeds)
def test_a_layer_and_its_gradients_are_torchs_gru_with_lanes_cleared_at_resets(seed):
    torch.manual_seed(seed)
    layer, cell = GRULayer(8), torch.nn.GRUCell(8, 8)
    layer.from_input.weight, layer.from_input.bias = cell.weight_ih, cell.bias_ih
    layer.from_state.weight, layer.from_state.bias = cell.weight_hh, cell.bias_hh
    steps, resets, state = torch.randn(6, 3, 8), torch.rand(6, 3) < 0.3, torch.randn(3, 8)
    off_trunk, parent = torch.randn(5, 8), torch.randint(18, (5,))

    trunk = layer(layer.from_input(steps), resets, state).flatten(0, 1)
    fast = torch.cat([trunk, layer.branch(layer.from_input(off_trunk), trunk, parent)])
    states = []
    for step, reset in zip(steps, resets, strict=True):
        states.append(state := cell(step, state * ~reset[:, None]))
    plain = torch.cat([*states, cell(off_trunk, torch.cat(states)[parent])])
    torch.testing.assert_close(fast, plain)
    pull = torch.randn_like(plain)
    found, wanted = (
        torch.autograd.grad(each, list(cell.parameters()), pull) for each in (fast, plain)
    )
    torch.testing.assert_close(found, wanted, atol=1e-4, rtol=1e-4)


@few
@given(seeds, st.integers(1, 3))
def test_a_window_and_its_branches_match_one_step_at_a_time(seed, layers):
    model, batch = toy_network(seed, layers=layers), uneven_batch()
    given = torch.randn(3, layers, 16)
    summary, _ = model.summarise(batch, {"memory": given})
    memories, after = list(given), []
    for row, slot in enumerate(batch.slot.tolist()):
        memory = memories[slot % 3] * ~batch.reset_before.flatten()[slot]
        alone, state = model.step(batch.observations[[row]], {"memory": memory[None]})
        torch.testing.assert_close(summary[row], alone[0], atol=1e-4, rtol=1e-4)
        after.append(state["memory"][0])
        memories[slot % 3] = after[-1]
    outcomes = batch.observations[batch.frames :]
    off_trunk, _ = model.step(outcomes, {"memory": torch.stack(after)[batch.parent]})
    torch.testing.assert_close(summary[batch.frames :], off_trunk, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    "settings", [{"quantiles": 3, "conditioned_critic": True}, {"name": "mlp"}]
)
def test_the_loss_never_reads_a_value_on_the_host(settings):
    def to_meta(value):
        if isinstance(value, torch.Tensor):
            return value.to("meta")
        parts = value if isinstance(value, tuple) else getattr(value, "__dict__", {}).values()
        return type(value)(*map(to_meta, parts)) if parts else value

    model = toy_network(**settings).to("meta")
    state = {name: rows.to("meta") for name, rows in model.initial_state(3).items()}
    # Meta tensors have no values, so any attempt to read one raises.
    assert model.losses(to_meta(uneven_batch()), state)[0]["critic"].sum.is_meta


def test_the_condition_shifts_the_critic_linearly_and_never_reaches_the_actor():
    model, seen, batch = (
        toy_network(quantiles=3, conditioned_critic=True),
        inputs(3),
        uneven_batch(),
    )
    state = model.initial_state(3)
    none, one, two = (model.values(seen, state, torch.full((3,), c)) for c in (0.0, 1, 2))
    shift = (one - none)[:, :1]
    assert shift.abs().min() > 0
    torch.testing.assert_close(two - one, shift.expand(-1, 4))
    noisier = replace(batch, trunk_noise=batch.trunk_noise + 1)
    assert model.losses(noisier, state)[0]["actor"] == model.losses(batch, state)[0]["actor"]


def test_nothing_outside_the_default_network_imports_it():
    package = Path(__file__).parents[2] / "cil_runtime"
    importers = {
        path.parent
        for path in package.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.ImportFrom) and "model.gru" in node.module
    }
    assert importers == {package / "model/gru"}


def test_a_wide_network_skips_the_slow_initialisation(monkeypatch):
    widths = []
    monkeypatch.setattr(
        torch.nn.init, "orthogonal_", lambda weight, _: widths.append(min(weight.shape))
    )
    weight = toy_network(hidden=1025).encoder.fuse.weight
    assert max(widths) < 100
    assert weight.norm(dim=1).mean().item() == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("beta", ["meanConcentration", "alphaBeta"])
def test_betas_have_one_mode_however_extreme_the_input(beta):
    actions = toy_network(beta=beta).actor(torch.randn(200, 32) * 1e3)
    assert min(actions.alpha.min(), actions.beta.min()) > 1
    assert (actions.alpha + actions.beta).max() < MAX_CONCENTRATION + 2.01


@pytest.mark.parametrize("beta", ["meanConcentration", "alphaBeta"])
def test_log_prob_counts_only_the_coordinates_of_the_chosen_kind(beta):
    model = toy_network(beta=beta)
    spec, summary = toy().action_spec, torch.randn(2, 32)
    actions = model.actor(summary)
    coordinates = torch.linspace(-1, 1, spec.max_coordinates)
    for kind, described in enumerate(spec.kinds):
        used = len(described.coordinates)
        betas = Beta(actions.alpha[1, kind], actions.beta[1, kind])
        expected = (
            Categorical(logits=actions.kind_logits[1]).logits[kind]
            + Categorical(logits=actions.duration_logits[1]).logits[0]
            + betas.log_prob(0.5 + 0.4 * coordinates)[:used].sum()
        )
        action = ActionBatch(torch.tensor([kind]), torch.tensor([0]), coordinates[None])
        found = -model.actor.surprise(summary, torch.tensor([1]), action)[0]
        torch.testing.assert_close(found, expected, atol=1e-3, rtol=1e-4)


def test_the_mean_still_learns_where_the_actor_is_least_sure():
    actor = toy_network().actor
    logits, coordinates = sum(actor.sizes[:2]), actor.sizes[2]
    with torch.no_grad():
        actor.output.weight.zero_()
        actor.output.bias[logits + coordinates :] = -100
    kind, zero = actor.used.sum(1).argmax()[None], torch.tensor([0])
    action = ActionBatch(kind, zero, torch.ones(1, actor.used.shape[1]))
    (-actor.surprise(torch.zeros(1, 32), zero, action)).sum().backward()
    assert actor.output.bias.grad[logits : logits + coordinates].max() > 1


def warmed(earlier, **changes):
    config, network = warm_start(earlier.config.model_copy(update=changes), earlier)
    return Policy(config, network.state_dict())


def renormalised(policy, **moments):
    return policy.config.normalisation.model_copy(update=moments)


def values(policy, task="sort-objects", first_feature=None):
    seen = Observations.join([toy_scenes()[2].observation])
    if first_feature is not None:
        seen.features[:, 0] = first_feature
    return policy.value_batch(task, seen, policy.initial_state(len(seen.mask)))


@pytest.mark.parametrize("settings", [{}, {"name": "mlp"}])
def test_a_warm_start_matches_tasks_by_name_and_keeps_its_values_on_a_new_scale(settings):
    earlier = toy_policy(**settings)
    larger = renormalised(earlier, score=Moments(mean=(50,), scale=(20,)))
    later = warmed(earlier, tasks=("sort-objects", "new"), normalisation=larger)
    assert later.config.normalisation.score == larger.score
    np.testing.assert_allclose(values(later), values(earlier), atol=1e-3)
    assert not np.allclose(values(later, "new"), values(earlier), atol=1e-3)


def test_a_plain_critic_starts_a_logarithmic_one_within_the_scores_range():
    plain = toy_policy(name="mlp")
    large = {"normalisation": renormalised(plain, score=Moments(mean=(900,), scale=(400,)))}
    earlier = Policy(plain.config.model_copy(update=large), plain.network.state_dict())
    logs = renormalised(plain, score=Moments(mean=(6.5,), scale=(0.5,)), log_score=True)
    found = values(warmed(earlier, normalisation=logs))
    assert found.min() > 100 and found.max() < 2000


@pytest.mark.parametrize("scale", [BLIND, 1e-3])
def test_a_warm_start_sees_a_feature_that_used_to_be_constant(scale):
    plain = toy_policy()
    old = plain.config.normalisation.features
    still = renormalised(plain, features=Moments(mean=old.mean, scale=(scale, *old.scale[1:])))
    earlier = Policy(
        plain.config.model_copy(update={"normalisation": still}), plain.network.state_dict()
    )
    moved = Moments(mean=(old.mean[0] + 100, *old.mean[1:]), scale=(30, *old.scale[1:]))
    later = warmed(earlier, normalisation=renormalised(plain, features=moved))

    usual = old.mean[0]
    np.testing.assert_allclose(
        values(later, first_feature=usual), values(earlier, first_feature=usual), atol=1e-3
    )
    assert np.array_equal(values(earlier, first_feature=90), values(earlier, first_feature=110))
    assert not np.allclose(values(later, first_feature=90), values(later, first_feature=110))


def test_a_warm_start_needs_the_same_shape():
    with pytest.raises(CilError, match=r"spec.model must match.*'hidden': 16"):
        warm_start(toy_config(hidden=8), toy_policy())


@pytest.mark.parametrize(("median", "settles_at"), [(False, 1 / 3), (True, 1)])
def test_mlp_settles_on_the_mean_or_the_median_of_a_teacher_that_wavers(median, settles_at):
    settings = {"name": "mlp", "options": {"median": median}}
    network, config = toy_network(**settings), toy_config(**settings)
    batch = window_of([[segment(toy_scenes()[0], 0, 1)]] * 3, config, objective="cloning").batch
    wanted = batch.targets.action
    wanted.coordinates[:3] = torch.tensor([[1.0], [1], [-1]])
    torch.nn.init.zeros_(network.actor.output.weight)
    optimiser = torch.optim.SGD([network.actor.output.bias], 0.01)
    for _ in range(200):
        optimiser.zero_grad()
        network.losses(batch, {})[0]["actor"][0].backward()
        optimiser.step()
    action, _ = network.act(batch.observations[:1], {}, None)
    assert action.coordinates[0, 0].item() == pytest.approx(settles_at, abs=0.03)
