"""The page of a loop: its curve over rounds, and then the page of its best round's run."""

from cil_runtime.api.location import Location
from cil_runtime.loops.stored import Loop
from cil_runtime.storage.best_round import resolve_run
from cil_runtime.visual.canvas import BLUE, GREEN, ORANGE, Line, Points, plot_lines
from cil_runtime.visual.page import render_page
from cil_runtime.visual.run import run_values
from cil_runtime.visual.tables import baseline_sentence, round_rows


def loop_page(loop: Loop, location: Location, pictures: int | None = None) -> str:
    """The HTML of the report, with films of up to `pictures` episodes of the best policy."""
    values = run_values(resolve_run(location)[0], pictures)
    history, best, plots = loop.history, loop.record.best_round, []

    def points(scenes: str, measure: str) -> Points:
        return [(each.round, getattr(getattr(each, scenes), measure, None)) for each in history]

    caption = "The dashed line is the best round, which was chosen on the validation scenes."
    for measure, title in (("success_rate", "Success"), ("mean_return", "Mean return")):
        lines = [
            Line(points("evaluation", measure), BLUE, "evaluation"),
            Line(points("validation", measure), GREEN, "validation"),
            Line(points("evaluation", f"expert_{measure}"), ORANGE, "expert"),
        ]
        percent = measure == "success_rate"
        plots += plot_lines(
            f"{title} by round", caption, lines, "round", percent=percent, dashed_at=best
        )
    values |= {"uri": loop.store.uri, "settings": loop.record.identity.to_json()}
    baseline = loop.status().baseline
    values["baseline"] = baseline and baseline_sentence(baseline)
    rounds = list(round_rows(history))
    return render_page("loop.html", **values, stored=loop.record, rounds=rounds, round_plots=plots)
