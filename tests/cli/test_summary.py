"""What `cil run` prints of a finished loop."""

from cil_runtime.api.resources import CILLoop
from cil_runtime.cli.local.summary import summarise
from tests.harness.loops import loop


def test_a_score_comes_with_its_staleness_and_its_baseline():
    score = {"episodes": 5, "meanReturn": 2}
    status = {
        "phase": "Succeeded",
        "evaluation": score | {"stale": "it has drifted"},
        "baseline": score | {"source": "expert", "returnDifference": 0, "beaten": False},
    }
    *_, own, stale, baseline = summarise(CILLoop(**loop(), status=status)).splitlines()
    assert own.strip() == "mean return 2 on 5 held-out scenes"
    assert stale.strip() == "that score is stale: it has drifted"
    assert baseline.strip().startswith("the expert scores 2")
