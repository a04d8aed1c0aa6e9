"""The manifest: what a dataset was made from, and which shards hold its scenes."""

from typing import Annotated

from pydantic import Field, NonNegativeInt, PositiveInt

from cil_runtime.api.base import Struct
from cil_runtime.formats.documents import Document, parse_document
from cil_runtime.formats.recipes import DatasetRecipe
from cil_runtime.formats.versions import added_in
from cil_runtime.spaces import ActionSpec, ObservationSchema

FORMAT_VERSION = 3
GENERATOR_VERSION = 3
"""Raise it with any change to what the player puts into a scene."""
CURRENT_KEY = "manifest.json"
VERSIONS_FOLDER = "manifests"
SHARDS_FOLDER = "shards"
PICTURES_FOLDER = "pictures"

Digest = Annotated[str, Field(pattern=r"^sha256:[0-9a-f]{64}$")]


def version_key(version: int) -> str:
    return f"{VERSIONS_FOLDER}/{version:06d}.json"


class DatasetIdentity(Struct):
    """Everything that decides what a scene holds. The fingerprint is its hash."""

    recipe: DatasetRecipe
    """With its tasks expanded and sorted."""
    generator_version: int
    """Of the release that began the dataset. Each shard's `platform` names a later one."""
    simulator_version: str
    policy_digest: str | None = None
    """The weights of the policy that drove the trunk."""
    observation_schema: ObservationSchema
    action_spec: ActionSpec
    lanes: PositiveInt | None = added_in(2)
    """How many scenes go through the policy together. Generator version 1 has none."""
    teacher_digest: str | None = added_in(2)
    """The weights of the policy that took the expert's place."""

    @property
    def has_policy(self) -> bool:
        """Whether torch had a part in the scenes."""
        return bool(self.policy_digest or self.teacher_digest)


class PictureFile(Struct):
    """The Parquet file that holds a shard's pictures."""

    key: str
    count: PositiveInt
    size: PositiveInt
    checksum: Digest
    md5: str


class Shard(Struct):
    """One Parquet file: consecutive scenes of one task."""

    key: str
    task: str
    first_scene: NonNegativeInt
    frames: tuple[PositiveInt, ...] = Field(min_length=1)
    """The length of each scene."""
    size: PositiveInt
    checksum: Digest
    """Of the file's bytes."""
    md5: str
    """Of the same bytes, as an S3 listing shows it."""
    content_digest: Digest
    """Of its scenes' values, however they are encoded."""
    simulator_steps: NonNegativeInt
    platform: str
    """Where it was simulated. Scenes are the same bit for bit only on one platform."""
    search: bool = added_in(2, False)
    """Its scenes have a discount and no expert."""
    can_fail: bool = added_in(2, False)
    """In that search, an action ended an episode without success."""
    pictures: PictureFile | None = added_in(2)

    @property
    def files(self) -> "tuple[Shard | PictureFile, ...]":
        return (self, self.pictures) if self.pictures else (self,)

    @property
    def indices(self) -> range:
        return range(self.first_scene, self.first_scene + len(self.frames))


class DatasetManifest(Document):
    """One version of a dataset. Once `complete`, that version never changes."""

    version: PositiveInt
    complete: bool
    """Every task has its `scenes_per_task` scenes."""
    scenes_per_task: PositiveInt
    fingerprint: Digest
    content_digest: Digest
    identity: DatasetIdentity
    cil_version: str
    """The release that began the dataset."""
    policy_uri: str | None = None
    """Where the driving policy was then. Only a note: `identity` says which policy it was."""
    teacher_uri: str | None = added_in(2)
    """Where the teacher was then."""
    fps: float | None = added_in(3)
    """Of demonstrations, the decisions in a second, if the recording says."""
    shards: tuple[Shard, ...]
    """Sorted by task, then by first scene."""

    @classmethod
    def parse(cls, data: bytes, url: str) -> "DatasetManifest":
        return parse_document(cls, data, url, newest=FORMAT_VERSION)

    def to_bytes(self) -> bytes:
        return self.model_dump_json(exclude_none=True).encode()

    @property
    def scene_count(self) -> int:
        return sum(len(shard.frames) for shard in self.shards)

    @property
    def groups(self) -> int:
        return sum(sum(shard.frames) for shard in self.shards)

    @property
    def records(self) -> int:
        return self.groups * self.identity.recipe.k

    @property
    def size(self) -> int:
        return sum(shard.size for shard in self.shards)

    @property
    def pictures(self) -> int:
        return sum(shard.pictures.count for shard in self.shards if shard.pictures)

    @property
    def picture_bytes(self) -> int:
        return sum(shard.pictures.size for shard in self.shards if shard.pictures)

    @property
    def simulator_steps(self) -> int:
        return sum(shard.simulator_steps for shard in self.shards)
