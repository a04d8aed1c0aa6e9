"""Stores a policy as safetensors beside a JSON manifest, and loads it without its datasets."""

import safetensors.torch
import torch

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.api.location import Location
from cil_runtime.formats.documents import parse_document
from cil_runtime.model.network import ActorCritic
from cil_runtime.model.policy import FORMAT_VERSION, Policy, PolicyManifest
from cil_runtime.storage import Store, open_store

FOLDER = "policy"
_MANIFEST = "policy.json"
_WEIGHTS = "weights.safetensors"


def save_policy(policy: Policy, run_store: Store) -> None:
    """Write the run's `policy/` folder. The manifest goes last, so it marks a whole policy."""
    store = run_store.child(FOLDER)
    store.write(_WEIGHTS, policy.serialise_weights())
    store.write(_MANIFEST, policy.manifest.model_dump_json(indent=1, exclude_none=True).encode())


def load_policy(location: Location | str) -> Policy:
    """Load from a run's prefix, or from its `policy/` folder wherever that has been copied."""
    root = open_store(location)
    for store in (root.child(FOLDER), root):
        if stored := store.read_tagged(_MANIFEST):
            manifest = parse_document(
                PolicyManifest, stored.data, store.url(_MANIFEST), newest=FORMAT_VERSION
            )
            return _build(manifest, store)
    raise CilError(
        Reason.NOT_FOUND,
        f"no policy at {root.uri}; give a finished training run's storage uri or its policyUri",
    )


def _build(manifest: PolicyManifest, store: Store) -> Policy:
    # The normalisation and the order of the tasks decide the actions as much as the weights do.
    if manifest != PolicyManifest.of(
        manifest.config, manifest.weights_checksum, manifest.provenance
    ):
        raise CilError(
            Reason.DAMAGED_DATA, f"{store.url(_MANIFEST)} is damaged: its digests do not match"
        )
    weights = safetensors.torch.load(store.read_checked(_WEIGHTS, manifest.weights_checksum))
    # Initial weights are drawn only to be replaced, which shouldn't move the caller's generator.
    with torch.random.fork_rng(devices=[]):
        model = ActorCritic(manifest.config)
    try:
        model.load_state_dict(weights)
    except RuntimeError as error:
        raise CilError(
            Reason.DAMAGED_DATA, f"{store.url(_MANIFEST)} doesn't describe its weights: {error}"
        ) from error
    policy = Policy(model, manifest.provenance)
    # The stored digest stays the policy's identity, whichever safetensors release wrote it.
    policy.manifest = manifest
    return policy
