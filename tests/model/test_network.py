"""The guarantees of the set encoder, the recurrence and the heads."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.distributions import Beta, Categorical

from cil_runtime.api.errors import CilError
from cil_runtime.model import warm_start
from cil_runtime.model.config import Moments
from cil_runtime.model.encoder import Inputs
from cil_runtime.model.heads import MAX_CONCENTRATION, ActionTensors
from cil_runtime.model.recurrence import GRULayer
from tests.harness.networks import toy_network

seeds = st.integers(0, 2**31)
few = settings(max_examples=12)


def inputs(model, *shape):
    schema = model.config.observation_schema
    return Inputs(
        torch.randn(*shape, len(schema.features)),
        torch.randn(*shape, schema.max_bodies, len(schema.body_features)),
        torch.rand(*shape, schema.max_bodies) < 0.5,
        torch.randint(2, shape),
    )


def window(model, steps=5, lanes=3, branches=4):
    return {
        "trunk_TB": inputs(model, steps, lanes),
        "reset_before_TB": torch.rand(steps, lanes) < 0.3,
        "state_LBH": torch.randn_like(model.initial_state(lanes)),
        "condition_TB": torch.rand(steps, lanes),
        "branches_R": inputs(model, branches),
        "parent_R": torch.randint(steps * lanes, (branches,)),
    }


@few
@given(seeds)
def test_the_order_of_bodies_does_not_matter(seed):
    model = toy_network(seed)
    seen = inputs(model, 6)
    order = torch.randperm(seen.mask.shape[1])
    shuffled = seen._replace(bodies=seen.bodies[:, order], mask=seen.mask[:, order])
    torch.testing.assert_close(model.encoder(shuffled), model.encoder(seen))


@few
@given(seeds)
def test_masked_slots_reach_neither_output_nor_gradient(seed):
    model = toy_network(seed)
    seen = inputs(model, 6)
    seen.mask[0] = False
    poisoned = seen.bodies.masked_fill(~seen.mask[..., None], torch.nan).requires_grad_()
    encoded = model.encoder(seen._replace(bodies=poisoned))
    encoded.sum().backward()
    assert encoded.isfinite().all()
    assert torch.equal(encoded, model.encoder(seen))
    assert all(parameter.grad.isfinite().all() for parameter in model.encoder.parameters())
    assert not poisoned.grad[~seen.mask].any()


@few
@given(seeds)
def test_a_layer_is_torchs_gru_with_lanes_cleared_at_resets(seed):
    torch.manual_seed(seed)
    layer, cell = GRULayer(8), torch.nn.GRUCell(8, 8)
    layer.from_input.weight, layer.from_input.bias = cell.weight_ih, cell.bias_ih
    layer.from_state.weight, layer.from_state.bias = cell.weight_hh, cell.bias_hh
    steps, resets, state = torch.randn(6, 3, 8), torch.rand(6, 3) < 0.3, torch.randn(3, 8)
    for step, reset, fast in zip(steps, resets, layer(steps, resets, state), strict=True):
        state = cell(step, state * ~reset[:, None])
        torch.testing.assert_close(fast, state)


@few
@given(seeds, st.integers(1, 3))
def test_a_window_and_its_branches_match_one_step_at_a_time(seed, layers):
    model = toy_network(seed, layers=layers)
    given = window(model)
    prediction = model(**given)
    state, summaries, states = given["state_LBH"], [], []
    for time, reset in enumerate(given["reset_before_TB"]):
        frame = Inputs(*(part[time] for part in given["trunk_TB"]))
        summary, state = model.step(frame, state * ~reset[:, None])
        summaries.append(summary)
        states.append(state)
    off_trunk, _ = model.step(given["branches_R"], torch.cat(states, 1)[:, given["parent_R"]])
    expected = model.actor(torch.cat([*summaries, off_trunk]))
    torch.testing.assert_close(prediction.actions, expected, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(prediction.state, state)


def test_forward_never_reads_a_value_on_the_host():
    model = toy_network(quantiles=3, conditioned_critic=True, layers=2)
    given = torch.utils._pytree.tree_map(lambda tensor: tensor.to("meta"), window(model))
    # Meta tensors have no values, so any attempt to read one raises.
    assert model.to("meta")(**given).quantiles.shape == (15, 3)


def test_the_condition_shifts_the_critic_linearly_and_never_reaches_the_actor():
    model = toy_network(quantiles=3, conditioned_critic=True)
    given = window(model)
    none, one, two = (model(**given | {"condition_TB": torch.full((5, 3), c)}) for c in (0.0, 1, 2))
    torch.testing.assert_close(one.actions, none.actions, atol=0, rtol=0)
    shift = one.value - none.value
    assert shift.abs().min() > 0
    torch.testing.assert_close(two.quantiles - one.quantiles, shift[:, None].expand(-1, 3))


@pytest.mark.parametrize("beta", ["meanConcentration", "alphaBeta"])
def test_betas_have_one_mode_however_extreme_the_input(beta):
    actions = toy_network(beta=beta).actor(torch.randn(200, 32) * 1e3)
    assert min(actions.alpha.min(), actions.beta.min()) > 1
    assert (actions.alpha + actions.beta).max() < MAX_CONCENTRATION + 2.01


@pytest.mark.parametrize("beta", ["meanConcentration", "alphaBeta"])
def test_log_prob_counts_only_the_coordinates_of_the_chosen_kind(beta):
    model = toy_network(beta=beta)
    spec = model.config.action_spec
    actions = model.actor(torch.randn(2, 32))
    coordinates = torch.linspace(-1, 1, spec.max_coordinates)
    for kind, described in enumerate(spec.kinds):
        used = len(described.coordinates)
        betas = Beta(actions.alpha[1, kind], actions.beta[1, kind])
        expected = (
            Categorical(logits=actions.kind_logits[1]).logits[kind]
            + Categorical(logits=actions.duration_logits[1]).logits[0]
            + betas.log_prob(0.5 + 0.4 * coordinates)[:used].sum()
        )
        action = ActionTensors(torch.tensor([kind]), torch.tensor([0]), coordinates[None])
        found = actions.log_prob(torch.tensor([1]), action)[0]
        torch.testing.assert_close(found, expected, atol=1e-3, rtol=1e-4)


def test_the_mean_still_learns_where_the_actor_is_least_sure():
    actor = toy_network().actor
    logits, coordinates = sum(actor.sizes[:2]), actor.sizes[2]
    with torch.no_grad():
        actor.output.weight.zero_()
        actor.output.bias[logits + coordinates :] = -100
    kind, zero = actor.used.sum(1).argmax()[None], torch.tensor([0])
    action = ActionTensors(kind, zero, torch.ones(1, actor.used.shape[1]))
    actor(torch.zeros(1, 32)).log_prob(zero, action).sum().backward()
    assert actor.output.bias.grad[logits : logits + coordinates].max() > 1


def test_a_warm_start_matches_tasks_by_name():
    earlier = toy_network()
    model = warm_start(
        earlier.config.model_copy(update={"tasks": ("sort-objects", "new")}), earlier
    )
    seen = inputs(earlier, 4)
    before = earlier.encoder(seen._replace(task=torch.ones(4, dtype=torch.int64)))
    assert torch.equal(model.encoder(seen._replace(task=torch.zeros_like(seen.task))), before)


def test_a_warm_start_sees_a_feature_that_used_to_be_constant():
    earlier = toy_network()
    normalisation = earlier.config.normalisation
    old = normalisation.features
    moved = Moments(mean=(old.mean[0] + 100, *old.mean[1:]), scale=(30, *old.scale[1:]))
    wider = normalisation.model_copy(update={"features": moved})
    model = warm_start(earlier.config.model_copy(update={"normalisation": wider}), earlier)

    def encode(network, value):
        torch.manual_seed(0)
        seen = inputs(earlier, 4)
        seen.features[:, 0] = value
        return network.encoder(seen)

    torch.testing.assert_close(encode(model, old.mean[0]), encode(earlier, old.mean[0]))
    assert torch.equal(encode(earlier, 90), encode(earlier, 110))
    assert not torch.allclose(encode(model, 90), encode(model, 110))


def test_a_warm_start_needs_the_same_shape():
    with pytest.raises(CilError, match=r"spec.model must match.*'hidden': 16"):
        warm_start(toy_network(hidden=8).config, toy_network())
