"""`loop.json`, and where a loop keeps its rounds. Fields are explained in `api.loop`."""

from typing import Any, Literal

from pydantic import AwareDatetime

from cil_runtime.formats.documents import Document, parse_document
from cil_runtime.formats.recipes import AlgorithmRecipe
from cil_runtime.formats.results import StoredBaseline, StoredScore
from cil_runtime.formats.versions import Stored, added_in

FORMAT_VERSION = 3
LOOP_KEY = "loop.json"


def stage_folder(number: int, stage: Literal["dataset", "run"]) -> str:
    return f"{round_folder(number)}/{stage}"


def position_key(number: int) -> str:
    """What an online loop is resumed from. Only its latest round has one."""
    return f"{round_folder(number)}/position.npz"


def round_folder(number: int) -> str:
    return f"rounds/{number:03d}"


class LoopIdentity(Stored):
    """All that decides the rounds. `dataset` and `training` hold only what the user set."""

    recipe_version: int
    dataset: dict[str, Any]
    training: dict[str, Any] = {}
    init_from: str | None = None
    replay_rounds: int | None = None
    algorithm: AlgorithmRecipe | None = added_in(3)
    seed: int = added_in(3, 0)
    online: bool = added_in(3, False)
    """Its rounds are played by one standing learner, and not in stages."""


class StoredRound(Stored):
    round: int
    validation: StoredScore | None = None
    evaluation: StoredScore | None = None
    weights_digest: str | None = None
    simulator_steps: int | None = None
    seconds: float | None = added_in(3)
    can_fail: bool | None = None
    costly_steps: bool | None = added_in(3)
    finished_at: AwareDatetime | None = None
    pruned: bool | None = None


class LoopRecord(Document):
    """The finished rounds, and which of them is the loop's policy."""

    identity: LoopIdentity
    best_round: int | None = None
    history: tuple[StoredRound, ...] = ()
    baseline: StoredBaseline | None = added_in(3)
    """Compared with the best round."""
    writer: str | None = added_in(3)
    """The process that changed it last. Another must change it before storing any round."""

    @classmethod
    def parse(cls, data: bytes, url: str) -> "LoopRecord":
        return parse_document(cls, data, url, newest=FORMAT_VERSION)
