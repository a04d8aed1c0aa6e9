"""The kinds as whole Kubernetes objects, and what each one waits for."""

from typing import Any, ClassVar, Literal, NamedTuple

from pydantic import ConfigDict

from cil_runtime.api.base import Struct
from cil_runtime.api.dataset import DatasetSpec
from cil_runtime.api.location import Location, ObjectName, PolicyReference
from cil_runtime.api.loop import LoopSpec, LoopStatus
from cil_runtime.api.status import DatasetStatus, TrainingStatus
from cil_runtime.api.training import TrainingSpec

GROUP = "cil.dev"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"


class Key(NamedTuple):
    """Names a resource within its namespace."""

    kind: str
    name: str

    def __str__(self) -> str:
        return f"{self.kind}/{self.name}"


class Metadata(Struct):
    """The part of an object's metadata that users write; the API server's own is passed over."""

    model_config = ConfigDict(extra="ignore")

    name: ObjectName
    namespace: ObjectName | None = None
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None


class _Resource(Struct):
    plural: ClassVar[str]

    api_version: Literal["cil.dev/v1alpha1"] = "cil.dev/v1alpha1"
    kind: Any
    metadata: Metadata

    @property
    def key(self) -> Key:
        return Key(self.kind, self.metadata.name)


def _policy_input(reference: PolicyReference | None) -> Key | Location | None:
    if reference is None:
        return None
    return reference.location or Key("CILTrainingRun", str(reference.training_run))


class CILDataset(_Resource):
    """Counterfactual robot data: many actions tried from each snapshot of a simulator."""

    plural = "cildatasets"

    kind: Literal["CILDataset"] = "CILDataset"
    spec: DatasetSpec
    """What to simulate, and where to store it."""
    status: DatasetStatus | None = None
    """What has become of the dataset."""

    @property
    def inputs(self) -> dict[str, Key | Location]:
        """What this reads, by the field that names it: a resource to wait for, or a place."""
        if self.spec.demonstrations:
            return {"spec.demonstrations": self.spec.demonstrations.plain()}
        if source := self.spec.source:
            return {"spec.source": source.location or Key("CILDataset", str(source.name))}
        named = {"spec.policy": self.spec.policy, "spec.teacher": self.spec.teacher}
        return {field: found for field, each in named.items() if (found := _policy_input(each))}


class CILTrainingRun(_Resource):
    """A recurrent policy trained on counterfactual datasets, and its evaluation."""

    plural = "ciltrainingruns"

    kind: Literal["CILTrainingRun"] = "CILTrainingRun"
    spec: TrainingSpec
    """What to learn from, how, and where to store the result."""
    status: TrainingStatus | None = None
    """What has become of the run."""

    @property
    def inputs(self) -> dict[str, Key | Location]:
        """What this reads, by the field that names it: a resource to wait for, or a place."""
        inputs: dict[str, Key | Location] = {
            f"spec.datasets[{index}]": dataset.location or Key("CILDataset", str(dataset.name))
            for index, dataset in enumerate(self.spec.datasets)
        }
        if policy := _policy_input(self.spec.init_from):
            inputs["spec.initFrom"] = policy
        return inputs


class CILLoop(_Resource):
    """Rounds of generating and training, each driven by the policy of the round before."""

    plural = "cilloops"

    kind: Literal["CILLoop"] = "CILLoop"
    spec: LoopSpec
    """What to learn, for how many rounds, and where to store them."""
    status: LoopStatus | None = None
    """What has become of the loop."""


Resource = CILDataset | CILTrainingRun
"""A resource that has a workload, and so attempts."""
KINDS: dict[str, type[Resource]] = {"CILDataset": CILDataset, "CILTrainingRun": CILTrainingRun}
AnyResource = Resource | CILLoop
ALL_KINDS: dict[str, type[AnyResource]] = {**KINDS, "CILLoop": CILLoop}


def dependencies(resource: Resource) -> list[Key]:
    """The resources that must be finished before this one starts."""
    return [source for source in resource.inputs.values() if isinstance(source, Key)]
