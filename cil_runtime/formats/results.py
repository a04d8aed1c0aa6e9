"""A run's result as it is stored. Each field is explained on its namesake in `api.results`."""

from cil_runtime.formats.versions import Stored, added_in


class StoredScore(Stored):
    episodes: int
    mean_return: float
    success_rate: float | None = None
    success_interval: list[float] | None = None
    mean_steps_to_success: float | None = None
    expert_success_rate: float | None = None
    expert_success_interval: list[float] | None = None
    one_start: bool | None = added_in(2)


class StoredEvaluation(StoredScore):
    tasks: dict[str, StoredScore] = {}


class StoredBaseline(StoredScore):
    source: str
    success_difference: float | None = None
    success_difference_interval: list[float] | None = None
    return_difference: float
    return_difference_interval: list[float] | None = None
    beaten: bool


class StoredResult(Stored):
    step: int | None = None
    epoch: int | None = None
    loss: float | None = None
    exported_step: int | None = None
    weights_digest: str | None = None
    evaluation: StoredEvaluation | None = None
