"""Measures a checkpoint on scenes that are neither trained on nor reported."""

from collections import defaultdict
from collections.abc import Callable

from cil_runtime.evaluation.scenes import Episodes
from cil_runtime.feed.prefetch import prefetched
from cil_runtime.feed.windows import Feed
from cil_runtime.ranks import Ranks
from cil_runtime.runs.record import Validation
from cil_runtime.training.learner import Learner, evaluating
from cil_runtime.training.terms import mean_loss


def check_steps(total_steps: int, checks: int) -> list[int]:
    """The steps that are validated: evenly spaced, and ending with the last."""
    return sorted({-(-total_steps * check // checks) for check in range(1, checks + 1)})


def held_back_loss(
    learner: Learner, feed: Feed, ranks: Ranks, progress: Callable[[int, int], None]
) -> Validation:
    """The training loss over the stored scenes that are held back, counting each frame once."""
    totals: dict[str, float] = defaultdict(float)
    state = learner.initial_state()
    learner.seed("validation")
    with evaluating([learner.network]), prefetched(feed.validation(), ranks.device) as windows:
        for done, window in enumerate(windows):
            with ranks.together():
                progress(done, feed.validation_windows)
                terms, state = learner.measure(window, state)
            for name, value in ranks.total({"frames": window.frames, **terms}).items():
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
