"""The page of a diagnosis: failures grouped by likeness, each on film beside its rescue."""

import itertools
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from PIL import Image, ImageDraw, ImageFont

from cil_runtime.diagnosis import Diagnosis
from cil_runtime.outside import Environment
from cil_runtime.visual.camera import PICTURE_SIZE, open_camera, take_pictures
from cil_runtime.visual.canvas import BLUE, GREEN, GREY, RED, draw_plot, show_percent
from cil_runtime.visual.page import Pixels, encode_animation, render_page, side_by_side
from cil_runtime.visual.tables import Facts, describe_traits, diagnosis_notice, failure_rows

# Frames before the two films part, from then until the first one ends, and after that.
_FRAMES = (12, 24, 12)
_FRAME_MILLISECONDS, _REST_MILLISECONDS = 90, 900
_BAR = 6
_MOST_IN_TIMELINE = 40


def diagnosis_page(found: Diagnosis, films: int = 4) -> str:
    """The HTML. It shows each group's most typical failure, and films up to `films` in all."""
    facts, subject = found.to_json(), found.subject
    rows = {row["seed"]: row for row in facts["episodes"]}
    ranked = [sorted(g["seeds"], key=lambda seed: not rows[seed]["rescue"]) for g in found.groups]
    in_turn = [s for seeds in itertools.zip_longest(*ranked) for s in seeds if s is not None]
    shown = in_turn[: max(films, len(ranked))]
    filmed = take_pictures(subject.simulator.name, _films(found, rows, shown[:films]))
    pictures = {each["seed"]: each["film"] for each in filmed["taken"]}
    groups = [
        group
        | {
            "description": describe_traits(group["traits"]),
            "examples": [
                rows[seed] | {"film": pictures.get(seed), "curve": _curve(rows[seed])}
                for seed in shown
                if seed in group["seeds"]
            ],
        }
        for group in found.groups
    ]
    failures = [rows[seed] for group in found.groups for seed in group["seeds"]]
    margins = [row["steps"] - row["lostAt"] for row in found.rescued]
    return render_page(
        "diagnosis.html",
        {"simulator": subject.simulator.to_json(), "maxSteps": subject.rules.max_steps},
        uri=found.policy,
        found=facts,
        groups=groups,
        timeline=failures[:_MOST_IN_TIMELINE],
        longest=max(row["steps"] for row in failures or [{"steps": 1}]),
        margin=round(np.median(margins)) if margins else None,
        failures=list(failure_rows(facts)),
        notice=diagnosis_notice(facts),
        problem=filmed["problem"],
    )


def _curve(row: Facts) -> str:
    return draw_plot("", "", partial(_draw_curve, row)).source


def _draw_curve(row: Facts, figure: Figure) -> None:
    axes, points = figure.subplots(), row["detours"]
    steps = [each["step"] for each in points]
    for key, colour, label in (
        ("prolonged", BLUE, "get past this failure"),
        ("saved", GREEN, "save the episode"),
    ):
        if key in points[0]:
            shares = [each[key] for each in points]
            axes.plot(steps, shares, color=colour, label=label, marker="o")
            axes.fill_between(steps, shares, color=colour, alpha=0.08, linewidth=0)
    if row["rescue"]:
        axes.axvspan(row["lostAt"], row["steps"], color=RED, alpha=0.14, linewidth=0, label="lost")
    axes.axvline(row["steps"], color=RED, linewidth=1)
    show_percent(axes)
    axes.set(xlabel="the step at which a detour begins", xlim=(0, 1.02 * row["steps"]))
    axes.xaxis.set_major_locator(MaxNLocator(8, steps=[1, 2, 5, 10], integer=True))
    axes.legend(loc="lower right", bbox_to_anchor=(1, 0.98), ncols=3, borderaxespad=0)


def _films(found: Diagnosis, rows: dict[int, Facts], seeds: Sequence[int]) -> Iterator[Facts]:
    if not seeds:
        return
    environment = Environment(open_camera(found.subject.simulator, [found.task]), found.task)
    for seed in seeds:
        finding = found.findings[seed]
        yield {
            "seed": seed,
            "film": _film(environment, rows[seed], finding.failure, finding.rescued),
        }


def _film(
    environment: Environment, row: Facts, failure: list[Any], rescued: list[Any] | None
) -> str:
    """It slows down around the last chance, and pauses there and at each ending."""
    end = len(failure)
    lost = row["lostAt"] if rescued else end * 3 // 4
    last = len(rescued or failure)
    marks = [0, lost, *sorted((end, last))]
    spans = zip(marks, marks[1:], _FRAMES, (0.6, 1.6, 1), strict=False)
    times = [a + (b - a) * np.linspace(0, 1, count + 1) ** power for a, b, count, power in spans]
    steps = np.unique(np.concatenate(times).round().astype(int)).tolist()
    sides = [_side(environment, row, failure, steps, is_rescue=False)]
    if rescued:
        sides.append(_side(environment, row, rescued, steps, is_rescue=True))
    rests = {lost if rescued else end, end, last}
    return encode_animation(
        side_by_side(sides),
        [_REST_MILLISECONDS if at in rests else _FRAME_MILLISECONDS for at in steps],
    )


def _side(
    environment: Environment, row: Facts, actions: list[Any], steps: list[int], *, is_rescue: bool
) -> list[Pixels]:
    """A picture at each of `steps`. After its end, an episode stays as it was."""
    environment.reset(row["seed"])
    played, frames, picture = 0, [], None
    for step in steps:
        for action in actions[played:step]:
            environment.step(action)
        if picture is None or played < len(actions):
            picture = environment.simulator.render(PICTURE_SIZE)
        played = min(step, len(actions))
        text, colour = _caption(row, played, played == len(actions), is_rescue)
        frames.append(_labelled(picture, f"step {played}: {text}", colour, played / steps[-1]))
    return frames


def _caption(row: Facts, step: int, is_over: bool, is_rescue: bool) -> tuple[str, str]:
    if is_over:
        return ("saved", GREEN) if is_rescue else ("failed", RED)
    if not row["rescue"] or step < row["lostAt"]:
        return "the policy", GREY
    if step == row["lostAt"]:
        return "the last chance", BLUE
    if not is_rescue:
        return "lost", RED
    return "the rescue" if step < row["lostAt"] + len(row["rescue"]) else "the policy again", GREEN


def _labelled(picture: Pixels, text: str, colour: str, progress: float) -> Pixels:
    image = Image.fromarray(picture)
    pen, font = ImageDraw.Draw(image), ImageFont.load_default(18)
    right = pen.textlength(text, font) + 30
    pen.rounded_rectangle((10, 10, right, 40), 6, colour)
    pen.text((20, 25), text, "white", font, anchor="lm")
    pen.rectangle((0, PICTURE_SIZE - _BAR, progress * PICTURE_SIZE, PICTURE_SIZE), colour)
    return np.asarray(image)
