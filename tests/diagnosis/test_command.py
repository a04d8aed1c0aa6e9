"""`cil diagnose`, on workers and on Ray, and its page."""

import os

import numpy as np
import pytest

from cil_runtime import diagnose
from cil_runtime.visual.diagnosis import diagnosis_page
from tests.diagnosis.worlds import Planted, latch
from tests.harness.command import cil, cil_json
from tests.harness.pages import HOSTILE, Page, differing_pixels, frames_of
from tests.harness.ray_cluster import shared_ray

pytestmark = pytest.mark.slow
POLICY = "tests.harness.policies:Noisy"
COMMAND = "diagnose", POLICY, "--task", "CartPole-v1", "--episodes", 3, "--max-steps", 250


@pytest.fixture(scope="module")
def alone():
    return diagnose(POLICY, "CartPole-v1", episodes=3, max_steps=250, workers=1).to_json()


def test_workers_find_the_same(alone):
    assert alone["rescued"] and alone["headroom"]
    assert cil_json(*COMMAND, "--workers", 2) == alone


def test_so_does_ray(alone):
    with shared_ray(2) as joining:
        address = joining["RAY_ADDRESS"]
        assert cil_json(*COMMAND, "--ray-address", address, env=os.environ | joining) == alone


def test_the_table_and_the_page(alone, tmp_path):
    done = cil(*COMMAND, "--workers", 1, "-o", tmp_path / "page.html")
    assert f"{alone['failed']} of 3 episodes failed; {alone['rescued']} rescued." in done.stdout
    page = Page((tmp_path / "page.html").read_text())
    row = next(each for each in alone["episodes"] if each["rescue"])
    assert f"that was found is step {row['lostAt']}" in page.text
    assert len(page.plots) == alone["failed"]
    assert page.is_inert()


def test_a_policy_s_name_stays_text(tmp_path):
    found = diagnose(Planted(0, 2, 5), latch, episodes=1, workers=1)
    vars(found).update(policy=HOSTILE)
    page = Page(diagnosis_page(found))
    assert page.is_inert() and HOSTILE in page.text
    assert "No pictures" in page.text


@pytest.mark.render
def test_the_films_agree_until_the_last_chance():
    found = diagnose(
        lambda seen: np.zeros(1), "InvertedPendulum-v5", episodes=1, max_steps=40, workers=1
    )
    [film] = Page(diagnosis_page(found)).pictures
    first, *_, last = frames_of(film)
    # Below the labels.
    apart = [differing_pixels(each[50:380, :400], each[50:380, -400:]) for each in (first, last)]
    assert apart[0] == 0 < apart[1]
