"""Every later release must open `fixtures/episodes-v1`. Never regenerate it."""

from pathlib import Path

from cil_runtime.runs.record import open_run
from cil_runtime.simulators.seeds import scene_seed


def test_a_runs_episodes_and_its_rule_of_success_are_read():
    run = open_run(Path(__file__).parent.parent / "fixtures/episodes-v1")
    assert run.record.recipe.evaluation.success_at_end
    episodes = run.episode_log().episodes
    assert [e.seed for e in episodes] == [scene_seed("test", 0, "push-to-goal", n) for n in (0, 1)]
    assert [(each.success, each.expert_success) for each in episodes] == [(False, True)] * 2
