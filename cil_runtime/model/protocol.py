"""What a network or an encoder must offer for cil to train and play it."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from numpy.random import Generator
from torch import Tensor, nn

from cil_runtime.model.batch import ActionBatch, Batch, ObservationBatch, SumAndCount
from cil_runtime.spaces import ActionSpec, ObservationSchema

State = Mapping[str, Tensor]
"""What a network remembers of each episode: named tensors, batch first. It may be empty."""


class Network(Protocol):
    """A `torch.nn.Module`. The caller keeps the state, so a network never writes into one.

    It may also have:

    - a last parameter `cameras` in `__init__`: the size of each camera's pictures, by name;
    - `lookahead`: how many of the following frames' actions each target comes with;
    - `shuffled`: true if `losses` ignores the state, so that frames may come in any order;
    - `values(observations, state, trunk_noise)`: `[N, 1 + Q]`, a standardised score and quantiles;
    - `whitened`: the names of the matrices that take whitened steps, and not AdamW's;
    - `task_weights`: the names of the weights that have a row for each task;
    - `outer_layers`: the names of the linear layers that read `features`, of those that read
      `bodies`, and of those that give the `score`.

    The last two let `initFrom` carry it to other tasks, and to data of another range.
    """

    def __init__(
        self,
        schema: ObservationSchema,
        action_spec: ActionSpec,
        tasks: Sequence[str],
        options: Mapping[str, Any],
    ) -> None: ...

    def initial_state(self, n: int) -> State:
        """The state of `n` episodes that have just begun."""

    def losses(self, batch: Batch, state: State) -> tuple[Mapping[str, SumAndCount], State]:
        """The same named terms for every batch, and the state of each lane after it."""

    def act(
        self, observations: ObservationBatch, state: State, rngs: Sequence[Generator] | None
    ) -> tuple[ActionBatch, State]:
        """The best action in each row, or with `rngs`, one drawn with that row's generator."""


if TYPE_CHECKING:

    class NetworkModule(nn.Module, Network):
        """What every network is. Python has no way to say "both" but a class."""

else:
    NetworkModule = nn.Module


class Encoder(Protocol):
    """A `torch.nn.Module` that takes the place of the default network's own encoder."""

    width: int

    def __init__(self, schema: ObservationSchema, options: Mapping[str, Any]) -> None: ...

    def forward(self, observations: ObservationBatch) -> Tensor:
        """`[N, width]`"""
