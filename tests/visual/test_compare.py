"""`cil compare`, on real runs: which of them share a row, their intervals, and the page."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from typer.testing import CliRunner

from cil_runtime.api.errors import CilError
from cil_runtime.cli.app import app
from cil_runtime.formats.loops import LOOP_KEY, LoopIdentity, LoopRecord, StoredRound, stage_folder
from cil_runtime.formats.results import StoredEvaluation, StoredScore
from cil_runtime.runs.record import open_run
from cil_runtime.visual.pooling import NamedRun, compare_runs, pool_scores
from cil_runtime.visual.tables import percent
from tests.harness.datasets import make_dataset
from tests.harness.pages import HOSTILE, Page
from tests.harness.training import train_here, training_job

FIRST_RELEASE = Path(__file__).parents[1] / "fixtures" / "first-release"
SIMULATOR = {
    "name": "toy",
    "options": {
        "tasks": {HOSTILE: {"objects": [{"shape": "peg", "goal": {}}], "success": {"within": 0.5}}}
    },
}
EVALUATION = {"episodes_per_task": 3, "max_steps": 6}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compare")
    make_dataset(folder / "data", simulator=SIMULATOR, tasks=[HOSTILE, "pick-and-place"])
    changes = {
        "ours-0": {},
        "ours-1": {"seed": 1},
        "[red]cloning": {"objective": "cloning"},
        "elsewhere": {"seed": 2, "evaluation": EVALUATION | {"seed": 7}},
        "unevaluated": {"evaluation": {"episodes_per_task": 0}},
    }
    for name, spec in changes.items():
        spec = {"epochs": 1, "evaluation": EVALUATION} | spec
        train_here(training_job(folder / name, folder / "data", **spec))
    return folder


@pytest.fixture
def compare(folder, monkeypatch):
    monkeypatch.chdir(folder)
    return lambda *words: CliRunner().invoke(app, ["compare", *words], catch_exceptions=False)


def test_runs_that_differ_only_in_their_seed_share_a_row(compare):
    printed = json.loads(compare("ours-0", "[red]cloning", "ours-1", "--json").stdout)
    ours, cloning = printed["rows"]
    assert (ours["name"], ours["settings"]) == ("ours-{0,1}", {"objective": "counterfactual"})
    assert (ours["seeds"], ours["episodes"], printed["warnings"]) == (2, 12, [])
    stored = [open_run(name).record.result.evaluation for name in ("ours-0", "ours-1")]
    assert [run["meanReturn"] for run in ours["runs"]] == [each.mean_return for each in stored]
    assert ours["successRate"] == pytest.approx(np.mean([each.success_rate for each in stored]))
    by_task = np.mean([each.tasks[HOSTILE].mean_return for each in stored])
    assert ours["tasks"][HOSTILE]["meanReturn"] == pytest.approx(by_task)

    alone = open_run("[red]cloning").record.result.evaluation
    assert cloning["successInterval"] == pytest.approx(alone.success_interval)
    assert "returnInterval" not in cloning


def scores(*rates):
    return [StoredScore(episodes=50, mean_return=100 * rate, success_rate=rate) for rate in rates]


def test_intervals_are_students_over_the_seeds_and_never_narrower_than_the_scenes_allow():
    spread = pool_scores(scores(0.3, 0.5, 0.6, 0.7))
    expected = stats.ttest_1samp([0.3, 0.5, 0.6, 0.7], 0).confidence_interval()
    assert spread["successInterval"] == pytest.approx(list(expected))
    assert spread["returnInterval"] == pytest.approx([100 * end for end in expected])

    wilson = stats.binomtest(50, 50).proportion_ci(method="wilson")
    assert pool_scores(scores(1, 1, 1))["successInterval"] == pytest.approx(list(wilson), abs=1e-6)
    assert pool_scores(scores(0, 1))["successInterval"] == [0, 1]


def test_repeats_of_one_episode_are_one_trial_of_each_task():
    task = StoredScore(episodes=50, mean_return=1, success_rate=1, one_start=True)
    both = StoredEvaluation(**dict(task, episodes=100), tasks={"a": task, "b": task})
    for score, trials in ((task, 1), (both, 2)):
        wilson = stats.binomtest(trials, trials).proportion_ci(method="wilson")
        assert pool_scores([score])["successInterval"] == pytest.approx(list(wilson), abs=1e-6)


def test_other_scenes_are_a_warning_even_in_one_row(compare):
    assert len(json.loads(compare("ours-0", "elsewhere", "--json").stdout)["rows"]) == 2
    result = compare("ours-0", "elsewhere", "--ignore", "evaluation", "--json")
    assert [row["seeds"] for row in json.loads(result.stdout)["rows"]] == [2]
    assert result.stderr == (
        "warning: elsewhere and ours-0 were not evaluated on the same scenes: "
        "they differ in evaluation.seed\n"
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"expertBias": {"goal": [1, 0, 0]}}, None), ({"maxSteps": 9}, "simulator.options.maxSteps")],
)
def test_another_dataset_is_another_row_and_only_another_world_is_a_warning(folder, options, cause):
    record = open_run(folder / "ours-0").record
    [pinned] = record.datasets
    simulator = pinned.simulator.model_copy(update={"options": pinned.simulator.options | options})
    other = pinned.model_copy(update={"simulator": simulator, "content_digest": "sha256:0123"})
    runs = [NamedRun("a", record), NamedRun("b", record.model_copy(update={"datasets": (other,)}))]
    comparison = compare_runs(runs)
    assert comparison["rows"][1]["settings"] == {"datasets": f"{pinned.uri} (0123)"}
    assert [each.rpartition(" ")[2] for each in comparison["warnings"]] == (
        [cause] if cause else []
    )
    assert [row["name"] for row in compare_runs(runs, ["datasets"])["rows"]] == ["{a,b}"]


def store_loop(where, rounds, seed):
    """A loop whose rounds are copies of runs, given with their validation returns."""
    where.mkdir()
    history = []
    for number, (run, validated) in enumerate(rounds.items(), 1):
        shutil.copytree(run, where / stage_folder(number, "run"))
        score = StoredScore(episodes=1, mean_return=validated, success_rate=0)
        history.append(StoredRound(round=number, validation=score))
    best = max(history, key=lambda each: each.validation.mean_return, default=None)
    identity = LoopIdentity(recipe_version=1, dataset={"seed": seed, "k": 8})
    record = LoopRecord(identity=identity, best_round=best and best.round, history=history)
    (where / LOOP_KEY).write_text(record.model_dump_json())
    return str(where)


def test_loops_are_pooled_by_their_best_rounds(compare, tmp_path):
    loops = [
        store_loop(tmp_path / "loop-0", {"ours-0": 2, "[red]cloning": 1}, seed=0),
        store_loop(tmp_path / "loop-1", {"[red]cloning": 1, "ours-1": 2}, seed=1),
        store_loop(tmp_path / "short", {"ours-0": 2}, seed=0),
    ]
    result = compare(*loops, "ours-0", "ours-1", "--json", "-o", str(tmp_path / "page.html"))
    long, short, runs = json.loads(result.stdout)["rows"]
    assert [row["settings"] for row in (long, short, runs)] == [{"rounds": 2}, {"rounds": 1}, {}]
    assert [run["seed"] for run in long["runs"]] == [0, 1]
    assert long["returnInterval"] == runs["returnInterval"]
    assert "Success by round" in Page((tmp_path / "page.html").read_text()).text
    with pytest.raises(CilError, match="has finished no round yet"):
        compare(store_loop(tmp_path / "new", {}, seed=0))


def test_a_loop_is_evaluated_as_its_best_round(folder, tmp_path):
    loop = store_loop(tmp_path / "loop", {folder / "ours-0": 2, folder / "elsewhere": 1}, seed=0)
    result = CliRunner().invoke(app, ["evaluate", loop, "--json"], catch_exceptions=False)
    stored = open_run(folder / "ours-0").episode_log().episodes
    assert json.loads(result.stdout)["perEpisode"] == [each.to_json() for each in stored]


def test_a_copy_and_a_run_without_an_evaluation_are_left_out(compare, tmp_path):
    shutil.copytree("ours-0", tmp_path / "copy")
    result = compare("ours-0", str(tmp_path / "copy"), "unevaluated", "--json")
    assert [row["seeds"] for row in json.loads(result.stdout)["rows"]] == [1]
    assert "copy is left out: it is the same run as ours-0" in result.stderr
    assert "unevaluated is left out: it has no evaluation" in result.stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["unevaluated"], "has no evaluation\nno run is left"),
        (["ours-0", "data"], "no training run at .*data"),
        (["ours-0", "--ignore", "dataset"], "did you mean 'datasets'"),
    ],
)
def test_bad_input_is_named(compare, words, message):
    with pytest.raises(CilError, match=message):
        compare(*words)


def test_the_table_and_the_page_show_the_rows_as_text(compare, tmp_path):
    names = ("ours-0", "ours-1", "[red]cloning", "elsewhere")
    table = compare(*names, "-o", str(tmp_path / "page.html")).stdout
    assert "[red]cloning" in table
    assert "objective: cloning" in table
    ours = json.loads(compare(*names, "--json").stdout)["rows"][0]
    assert f"{percent(ours['successRate'])} ({percent(ours['successInterval'][0])}" in table

    page = Page((tmp_path / "page.html").read_text())
    assert page.is_inert()
    assert (len(page.plots), len(page.rows[HOSTILE])) == (2, 3)
    assert "not evaluated on the same scenes" in page.text
    cells = page.rows["1. ours-{0,1} objective: counterfactual evaluation.seed: 0"]
    assert cells[:2] == ["2", "12"]
    assert float(cells[3].split("%")[0]) == pytest.approx(100 * ours["successRate"], abs=0.051)
    shown = [float(word.strip("()")) for word in cells[2].replace(" to ", " ").split()]
    assert shown == pytest.approx([ours["meanReturn"], *ours["returnInterval"]], rel=1e-3)


def test_a_first_release_run_without_a_success_signal_is_compared_by_its_return(compare, tmp_path):
    cheetah = str(FIRST_RELEASE / "cheetah-run")
    assert "success" not in compare(cheetah).stdout
    result = compare(cheetah, "ours-0", "-o", str(tmp_path / "page.html"))
    assert "tasks" in result.stderr
    assert "Return of each seed" in Page((tmp_path / "page.html").read_text()).text
