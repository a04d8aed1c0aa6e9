"""Measures a checkpoint on scenes that are neither trained on nor reported."""

from collections import defaultdict
from collections.abc import Callable

import torch

from cil_runtime.evaluation.scenes import Episodes
from cil_runtime.feed.windows import Feed, prefetched
from cil_runtime.ranks import Ranks
from cil_runtime.runs.record import Validation
from cil_runtime.training.learner import Learner, loss_terms, mean_loss
from cil_runtime.training.loss import compute_loss


def check_steps(total_steps: int, checks: int) -> list[int]:
    """The steps that are validated: evenly spaced, and ending with the last."""
    return sorted({-(-total_steps * check // checks) for check in range(1, checks + 1)})


@torch.no_grad()
def held_back_loss(
    learner: Learner, feed: Feed, ranks: Ranks, progress: Callable[[int, int], None]
) -> Validation:
    """The training loss over the stored scenes that are held back, counting each frame once."""
    totals: dict[str, float] = defaultdict(float)
    state = learner.initial_state()
    with prefetched(feed.validation()) as windows:
        for done, window in enumerate(windows):
            with ranks.together():
                progress(done, feed.validation_windows)
            sums, state = compute_loss(learner.model, window.batch.to(ranks.device), state)
            own = {"frames": window.batch.frames, **loss_terms(sums, window.batch.counts)}
            for name, value in ranks.total(own).items():
                totals[name] += value
    frames = int(totals["frames"])
    if frames:
        learner.require_finite({"the validation loss": mean_loss(totals)})
    return Validation(step=learner.step, frames=frames, loss=mean_loss(totals) if frames else None)


def with_episodes(validation: Validation, episodes: Episodes) -> Validation:
    score = episodes.summary()
    return validation.model_copy(
        update={
            "episodes": score.episodes,
            "success_rate": score.success_rate,
            "mean_return": score.mean_return,
            "standard_error": episodes.standard_error(),
        }
    )
