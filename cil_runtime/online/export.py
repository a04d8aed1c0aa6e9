"""The learner's averaged actor, and its critic, as an ordinary policy."""

import numpy as np
import torch

from cil_runtime.model import ModelConfig, Normalisation, Policy
from cil_runtime.model.config import BLIND, Base, Inputs, Moments
from cil_runtime.online.experience import Scoring
from cil_runtime.online.learner import Learner
from cil_runtime.online.networks import Tower
from cil_runtime.online.plan import Plan
from cil_runtime.online.scaling import Scaling
from cil_runtime.online.traits import Traits


def policy_of(learner: Learner, plan: Plan, traits: Traits, scoring: Scoring) -> Policy:
    """A policy doesn't know the time, so its critic gives values with a whole episode to go."""
    left, base = np.array(traits.max_steps), traits.base
    normalisation = Normalisation(
        features=_moments(learner.scaling),
        bodies=_moments(learner.bodies),
        score=Moments(
            mean=(learner.level + float(scoring.baseline(left)),), scale=(learner.scale,)
        ),
    )
    shape = {**(plan.training.model.options or {}), "hidden": int(learner.average.sizes[1])}
    config = ModelConfig(
        settings=plan.training.model.model_copy(update={"options": shape}),
        observation_schema=traits.schema,
        action_spec=traits.action_spec,
        tasks=tuple(plan.dataset.tasks),
        normalisation=normalisation,
        discount=scoring.discount ** (1 / traits.stride),
        inputs=Inputs(cameras=base.cameras, features=base.features) if base else None,
        base=Base(location=base.location, digest=base.digest) if base else None,
    )
    sizes = len(traits.schema.features), int(learner.average.sizes[0]), len(config.tasks)
    actor, critic = _named(learner.average, *sizes), _named(learner.critics[0].tower, *sizes)
    clock = learner.critics[0].tower.parts[0][sizes[1]]
    critic["task"] = critic["task"] + float(scoring.nearness(left)) * clock
    if base:
        slots = critic.pop("slots.weight")[:, : -traits.action_spec.max_coordinates]
        critic |= {"slots.weight": slots} if slots.size else {}
    weights = {
        f"{tower}.{name}": torch.tensor(np.ascontiguousarray(values))
        for tower, own in (("actor", actor), ("critic", critic))
        for name, values in own.items()
    }
    return Policy(config, weights)


def _named(tower: Tower, features: int, inputs: int, tasks: int) -> dict[str, np.ndarray]:
    """A tower's weights as `MLPTower` has them."""
    first, gain, shift, *layers = tower.parts
    named = {"features.weight": first[:features].T, "features.bias": 0 * shift}
    if features < inputs - tasks:
        named["slots.weight"] = first[features : inputs - tasks].T
    named |= {"task": first[inputs - tasks : inputs], "norm.weight": gain, "norm.bias": shift}
    names = [*(f"hidden.{n}" for n in range(len(layers) // 2 - 1)), "output"]
    for name, matrix, bias in zip(names, layers[::2], layers[1::2], strict=True):
        named |= {f"{name}.weight": matrix.T, f"{name}.bias": bias}
    return named


def _moments(scaling: Scaling) -> Moments:
    scale = np.minimum(scaling.scale.astype(float), BLIND)
    return Moments(mean=scaling.mean.tolist(), scale=scale.tolist())
