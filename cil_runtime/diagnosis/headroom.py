"""What a policy would score if something always picked the best of its own samples."""

import math

from cil_runtime.evaluation.baseline import Episode

_STRETCHES = 4


def best_of_samples(episode: Episode, samples: int) -> tuple[bool, float]:
    """The success and the return of an episode that has just begun, by a rollout algorithm.

    At the start of each quarter of the episode, the policy's own play competes with `samples` that
    are drawn for that quarter. Each is played to the end, and the best goes on. Choosing at every
    step would do at least as well, and cost the episode's length times more.
    """
    environment, policy, here = episode.environment, episode.policy, episode.save()
    episode.finish()
    best, length = (episode.tally.success, episode.score()), environment.steps
    while not (here.tally.over or best[0]):
        start, chosen = here, None
        until = start.moment.steps + math.ceil(length / _STRETCHES)
        for sample in [None, *range(samples)]:
            episode.load(start)
            policy.sample(None if sample is None else (environment.seed, until, sample))
            while not episode.tally.over and environment.steps < until:
                episode.step()
            policy.sample(None)
            reached = episode.save()
            if chosen is None:
                # How this one ends is known: it is the best so far.
                chosen = reached
                continue
            episode.finish()
            if (result := (episode.tally.success, episode.score())) > best:
                best, length, chosen = result, environment.steps, reached
        assert chosen
        here = chosen
    return best
