"""`episodes.json`: how each episode of a run's evaluation went."""

from pydantic import Field

from cil_runtime.formats.documents import Document
from cil_runtime.formats.versions import Stored

FORMAT_VERSION = 1
EPISODES_KEY = "episodes.json"


class EpisodeResult(Stored):
    """Steps are the simulator's. A success signal or an expert that doesn't exist gives None."""

    task: str
    index: int
    """Its position among the task's held-out scenes."""
    seed: int
    """What the simulator was reset with."""
    steps: int
    total_return: float = Field(alias="return")
    success: bool | None = None
    steps_to_success: int | None = None
    """With `successAtEnd`, the step from which success lasted. Otherwise the same as `steps`."""
    expert_steps: int | None = None
    expert_success: bool | None = None

    def describe(self) -> str:
        own = f"{_ending(self.success, self.steps)} with a return of {self.total_return:.6g}"
        if self.expert_steps is None:
            return own
        return f"{own} (the expert: {_ending(self.expert_success, self.expert_steps)})"


def _ending(success: bool | None, steps: int) -> str:
    return {True: "success in ", False: "no success in ", None: ""}[success] + f"{steps} steps"


class EpisodeLog(Document):
    """Kept apart from `run.json`, which stays small."""

    played_on: str
    """All that decides how the episodes' arithmetic was rounded."""
    episodes: tuple[EpisodeResult, ...]
