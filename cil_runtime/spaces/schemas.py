"""Hashed descriptions of what a simulator observes and accepts, shared by datasets and policies."""

from collections.abc import Sequence

from pydantic import Field, PositiveInt

from cil_runtime.api.base import Struct, digest_of


class _Space(Struct):
    @property
    def digest(self) -> str:
        return digest_of(self.to_json())


class ObservationSchema(_Space):
    """The names of the global features and of each body's, and the most bodies in a scene."""

    features: tuple[str, ...] = Field(min_length=1)
    body_features: tuple[str, ...] = ()
    max_bodies: int = Field(default=0, ge=0)

    def features_in(self, parts: Sequence[str]) -> list[str]:
        """The features that belong to any of `parts`: `hand` covers `hand.x` and `hand[0]`."""
        prefixes = tuple(part + separator for part in parts for separator in ".[")
        return [name for name in self.features if name in parts or name.startswith(prefixes)]


class ActionKind(_Space):
    """A kind of action and the names of its coordinates, each bounded to [-1, 1]."""

    name: str
    coordinates: tuple[str, ...] = ()


class ActionSpec(_Space):
    """The kinds of action, and the numbers of steps that one may last."""

    kinds: tuple[ActionKind, ...] = Field(min_length=1)
    durations: tuple[PositiveInt, ...] = Field(default=(1,), min_length=1)

    @property
    def max_coordinates(self) -> int:
        return max(len(kind.coordinates) for kind in self.kinds)
