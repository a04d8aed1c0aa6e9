"""Writes a policy as one ONNX file, and checks that onnxruntime plays it as torch does."""

import json
import logging
import os
import warnings
from pathlib import Path

import numpy as np
import onnxscript  # noqa: F401  # torch would report its absence as a failed export.
import torch
from torch import Tensor
from torch.export import ExportedProgram

from cil_runtime import __version__
from cil_runtime.api.errors import CilError, Reason
from cil_runtime.exports.graph import PolicyGraph
from cil_runtime.model import Policy
from cil_runtime.model.plugins import blaming_network
from cil_runtime.simulators.native import NativeLayout, layout_of

log = logging.getLogger(__name__)

_CHECKED_STEPS = 12
_TOLERANCE = 2e-3


def write_onnx(policy: Policy, path: Path) -> None:
    if policy.config.inputs and policy.config.inputs.wordings:
        raise CilError(
            Reason.INVALID_SETTINGS,
            "a policy that reads instructions can't be exported, since ONNX has no tokenizer; "
            "play it with load_policy(...).agent(task)",
        )
    # The environment's layout is the same for all of a policy's tasks.
    known = policy.provenance.datasets
    layout = layout_of(policy.create_translator(policy.tasks[0])) if known else None
    graph = PolicyGraph(policy, layout).eval()
    # The exporter warns of torch's own deprecations, and of each operator of torchvision's.
    for noisy in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(noisy).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), blaming_network("while it was being exported"):
        traced, rows = _traced(graph)
        names = list(graph.blank_inputs(1))
        program = torch.onnx.export(
            traced,
            input_names=names,
            output_names=graph.outputs,
            dynamic_shapes=({name: {0: "episodes"} for name in names},) if rows > 1 else None,
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph.all_nodes():
        # These hold tracebacks, with the paths of this machine.
        node.metadata_props.clear()
    program.model.metadata_props.update(_metadata(policy, layout))
    program.save(path, external_data=False)
    _check(graph, path, rows)


def _traced(graph: PolicyGraph) -> tuple[ExportedProgram, int]:
    """The graph, and a number of episodes that it takes at once."""
    # torch would take a dimension of 1 for a constant.
    inputs = graph.blank_inputs(2)
    shapes = ({name: {0: torch.export.Dim.AUTO} for name in inputs},)
    traced = torch.export.export(graph, (inputs,), dynamic_shapes=shapes, strict=False)
    if traced.range_constraints:
        return traced, 3
    log.warning(
        "the file will take one episode at a time, because the network fixes their number, as "
        "len(tensor) does and tensor.shape[0] doesn't"
    )
    return torch.export.export(graph, (graph.blank_inputs(1),), strict=False), 1


def _metadata(policy: Policy, layout: NativeLayout | None) -> dict[str, str]:
    schema, actions = policy.config.observation_schema, policy.config.action_spec
    spaces = {"schema": schema.to_json(), "actions": actions.to_json()}
    described = {
        "tasks": policy.tasks,
        **({"observation": dict(layout.parts)} if layout else spaces),
    }
    if base := policy.config.base:
        described["base"] = {"digest": base.digest, "stepsPerDecision": actions.durations[0]}
    own = {"cil.version": __version__, "cil.weightsDigest": policy.weights_digest}
    return own | {f"cil.{name}": json.dumps(value) for name, value in described.items()}


@torch.inference_mode()
def _check(graph: PolicyGraph, path: Path, rows: int) -> None:
    """Tracing can drop what a network does in Python, such as drawing random numbers."""
    # Read on import. Without it, onnxruntime reports its use to its makers.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    generator = torch.Generator().manual_seed(0)
    inputs = graph.blank_inputs(rows)
    for _ in range(_CHECKED_STEPS):
        inputs |= {name: _drawn(inputs[name], generator) for name in inputs if name != "state"}
        wanted = graph(inputs)
        found = session.run(None, {name: each.numpy() for name, each in inputs.items()})
        for name, ours, theirs in zip(graph.outputs, wanted, found, strict=True):
            if not np.allclose(ours, theirs, _TOLERANCE, _TOLERANCE):
                raise CilError(
                    Reason.NETWORK_FAILED,
                    f"the ONNX graph gives another {name} than the network; without `rngs`, its "
                    "`act` must draw no random numbers and keep nothing outside its state",
                )
        inputs["state"] = wanted[-1]


def _drawn(like: Tensor, generator: torch.Generator) -> Tensor:
    values = torch.rand(like.shape, generator=generator)
    if like.dtype == torch.uint8:
        return (255 * values).byte()
    return (values > 0.5) if like.dtype == torch.bool else values.to(like.dtype)
