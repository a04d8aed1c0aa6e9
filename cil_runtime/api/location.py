"""Where data lives: one shape for every input and output."""

import hashlib
import os
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import unquote

from pydantic import Field

from cil_runtime.api.base import Rule, Struct, matching

ObjectName = Annotated[
    str,
    Field(max_length=253),
    *matching(
        r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$",
        "lower-case letters, digits, '-' and '.', starting and ending with a letter or digit",
    ),
]
Uri = Annotated[
    str,
    Field(min_length=1, max_length=1024),
    *matching(
        r"^(s3://[A-Za-z0-9][-A-Za-z0-9._]*(/.*)?|file:///.*|[^:]+|[^:]*/[^:]*:.*)$",
        "s3://bucket/prefix, file:///path or a path",
    ),
]
# No user-info part, so that a password never lands in a spec, a log or a manifest.
EndpointUrl = Annotated[
    str,
    Field(max_length=1024),
    *matching(r"^https?://[^/@ ]+(/[^ ]*)?$", "an http:// or https:// URL with no credentials"),
]
POLICY_NAME = r"^[A-Za-z_]\w*(\.\w+)*:[A-Za-z_]\w*(\.\w+)*$"


def secret_env_prefix(secret: str) -> str:
    """The prefix under which a Secret's keys reach a pod, so that each location has its own."""
    return f"CIL_SECRET_{hashlib.sha256(secret.encode()).hexdigest()[:12].upper()}_"


class _Access(Struct):
    endpoint_url: EndpointUrl | None = None
    """The address of an S3-compatible store. Unset, AWS."""
    region: str | None = Field(default=None, min_length=1, max_length=64)
    """The bucket's region."""
    credentials_secret: ObjectName | None = None
    """A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. Unset, the pod's own identity."""
    ca_file: str | None = Field(default=None, min_length=1, max_length=1024)
    """The path of a PEM bundle that signs the store's certificate."""
    addressing_style: Literal["auto", "path", "virtual"] = "auto"
    """Whether the bucket goes in the URL's path or in its host name."""


class Location(_Access):
    """A prefix in S3, or a folder."""

    uri: Uri
    """s3://bucket/prefix, file:///path or a path."""

    @property
    def path(self) -> Path | None:
        """The folder that this names, or None for S3."""
        if self.uri.startswith("s3://"):
            return None
        if self.uri.startswith("file://"):
            return Path(unquote(self.uri.removeprefix("file://")))
        return Path(os.path.expanduser(self.uri))

    def plain(self) -> "Location":
        """This location without the fields that a subclass adds."""
        return Location(**{name: getattr(self, name) for name in Location.model_fields})

    def child(self, folder: str) -> "Location":
        """The place of `folder` within this one, reached in the same way."""
        return self.model_copy(update={"uri": f"{self.uri.rstrip('/')}/{folder}"})

    def canonical(self) -> str:
        """The same text for every way of spelling this place."""
        if self.path is None:
            return f"{self.endpoint_url or ''}|{self.uri.rstrip('/')}"
        return os.path.abspath(self.path)


_ACCESS_NEEDS_URI = Rule(
    "endpointUrl, region, credentialsSecret and caFile need uri; a named resource has its own",
    cel="has(self.uri) || !(has(self.endpointUrl) || has(self.region) || "
    "has(self.credentialsSecret) || has(self.caFile))",
    holds=lambda self: (
        self.uri is not None
        or not (self.endpoint_url or self.region or self.credentials_secret or self.ca_file)
    ),
)


class _Reference(_Access):
    uri: Uri | None = None
    """Where it is stored, if no resource stands for it."""

    @property
    def location(self) -> Location | None:
        """The place that `uri` names, or None when a resource is named instead."""
        if self.uri is None:
            return None
        return Location(**{name: getattr(self, name) for name in Location.model_fields})


class DatasetReference(_Reference):
    """A dataset, by its resource's name or by its location."""

    name: ObjectName | None = None
    """A CILDataset in this namespace, to wait for. Its own storage settings apply."""

    rules = (
        Rule(
            "give exactly one of name and uri",
            cel="has(self.name) != has(self.uri)",
            holds=lambda self: (self.name is None) != (self.uri is None),
        ),
        _ACCESS_NEEDS_URI,
    )


class PolicyReference(_Reference):
    """A trained policy, by its run's name or by its location."""

    training_run: ObjectName | None = None
    """A CILTrainingRun in this namespace, to wait for. Its own storage settings apply."""

    rules = (
        Rule(
            "give exactly one of trainingRun and uri",
            cel="has(self.trainingRun) != has(self.uri)",
            holds=lambda self: (self.training_run is None) != (self.uri is None),
        ),
        _ACCESS_NEEDS_URI,
    )


class InitialPolicy(PolicyReference):
    """Any policy. Loading one that isn't cil's own runs its code."""

    uri: Uri | None = None
    """A cil run, loop or policy, a Stable-Baselines3 .zip, a .onnx file or a LeRobot checkpoint."""
    name: Annotated[str, Field(max_length=256), *matching(POLICY_NAME, "module:name")] | None = None
    """A function act(observation), or a class with that method and perhaps reset()."""

    rules = (
        Rule(
            "give exactly one of trainingRun, uri and name",
            cel="[has(self.trainingRun), has(self.uri), has(self.name)].exists_one(each, each)",
            holds=lambda self: [self.training_run, self.uri, self.name].count(None) == 2,
        ),
        _ACCESS_NEEDS_URI,
    )
