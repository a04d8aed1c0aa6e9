"""The learner's averaged actor, and its critic, as an ordinary policy."""

import numpy as np

from cil_runtime.model import ModelConfig, Normalisation, Policy
from cil_runtime.model.config import BLIND, Moments
from cil_runtime.online.experience import Scoring
from cil_runtime.online.learner import Learner
from cil_runtime.online.networks import Scaling
from cil_runtime.online.plan import Plan
from cil_runtime.online.traits import Traits


def policy_of(
    learner: Learner, plan: Plan, traits: Traits, bodies: Scaling, scoring: Scoring
) -> Policy:
    """A policy doesn't know the time, so its critic gives values with a whole episode to go."""
    found, left = learner.statistics, np.array(traits.max_steps)
    normalisation = Normalisation(
        features=_moments(found.scaling, len(traits.schema.features)),
        bodies=_moments(bodies, len(traits.schema.body_features)),
        score=Moments(mean=(found.level + float(scoring.baseline(left)),), scale=(found.scale,)),
    )
    config = ModelConfig(
        settings=plan.training.model,
        observation_schema=traits.schema,
        action_spec=traits.action_spec,
        tasks=tuple(plan.dataset.tasks),
        normalisation=normalisation,
        discount=scoring.discount,
    )
    weights = learner.network.state_dict() | learner.average.state_dict(prefix="actor.")
    nearness = float(scoring.nearness(left))
    weights["critic.task"] = weights["critic.task"] + nearness * learner.clock.detach()
    return Policy(config, weights)


def _moments(scaling: Scaling, count: int) -> Moments:
    scale = np.minimum(scaling.scale[:count].astype(float), BLIND)
    return Moments(mean=scaling.mean[:count].tolist(), scale=scale.tolist())
