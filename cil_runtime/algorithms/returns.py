"""Targets for a critic, from groups whose scores are discounted returns."""

import numpy as np

from cil_runtime.algorithms.base import Floats, Groups


def lambda_returns(groups: Groups, td_lambda: float, expected: Floats | None = None) -> Floats:
    """The TD(lambda) return `[F]` along each trunk (Sutton, 1988).

    With 0 it is the score of the candidate that the trunk took. With 1 it is the trunk's own
    discounted rewards, ended by the score at its last frame. With `expected [F]`, the mean score
    of what the trunk might have taken, the luck of its choices is taken out, as in Expected SARSA.
    """
    discount, taken = _discount(groups), (np.arange(len(groups.followed)), groups.followed)
    scores, rewards = groups.score[taken].tolist(), groups.reward[taken].tolist()
    returns = list(scores) if expected is None else expected.tolist()
    for frame in reversed(np.flatnonzero(~groups.is_last).tolist()):
        onwards = rewards[frame] + discount * returns[frame + 1]
        returns[frame] += td_lambda * (onwards - scores[frame])
    return np.array(returns)


def returns_after(groups: Groups, returns: Floats) -> Floats:
    """The return from each candidate's outcome onwards `[F, K]`, given the trunk's `[F]`.

    A branch ends beside the trunk, and that is where the critic is asked. Trained on the trunk
    alone, it can't tell which of two nearby states is better, and a search follows its errors.
    """
    # What the rest of the trunk showed of the previous critic's error holds for the whole group.
    error = returns - groups.score[np.arange(len(returns)), groups.followed]
    return np.asarray((groups.score + error[:, None] - groups.reward) / _discount(groups))


def _discount(groups: Groups) -> float:
    if groups.discount is None:
        raise ValueError("returns along a trunk need a dataset that has spec.discount")
    return groups.discount
