"""Stores a policy as safetensors beside a JSON manifest, and loads it without its datasets."""

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.api.location import Location
from cil_runtime.formats.camera_encoder import camera_options
from cil_runtime.formats.documents import parse_document
from cil_runtime.model import weights_file
from cil_runtime.model.policy import FORMAT_VERSION, Policy, PolicyManifest
from cil_runtime.model.probe import largest_change, take_probe
from cil_runtime.plugins import resolve_path
from cil_runtime.storage import Store, open_store
from cil_runtime.storage.best_round import resolve_run

FOLDER = "policy"
_MANIFEST = "policy.json"
_WEIGHTS = "weights.safetensors"
# Named, since it needs a layer above this one.
_RESIDUAL = "cil_runtime.outside.residual:Residual"


def save_policy(policy: Policy, run_store: Store) -> None:
    """Write the run's `policy/` folder. The manifest goes last, so it marks a whole policy."""
    store = run_store.child(FOLDER)
    with weights_file.written(policy.network.state_dict()) as path:
        store.write_file(_WEIGHTS, path)
    # cil's own networks change only with a release, whose tests play the stored samples.
    probe = (
        None if camera_options(policy.config.settings) or policy.config.base else take_probe(policy)
    )
    manifest = policy.manifest.model_copy(update={"probe": probe})
    store.write(_MANIFEST, manifest.model_dump_json(indent=1, exclude_none=True).encode())


def load_policy(location: Location | str) -> Policy:
    """Load a run's policy, a copy of its `policy/` folder, or the policy of a loop's best round."""
    location = location if isinstance(location, Location) else Location(uri=str(location))
    return read_policy(open_store(resolve_run(location)[0]))


def read_policy(root: Store) -> Policy:
    manifest, store = _find(root)
    with store.open_checked(_WEIGHTS, manifest.weights_checksum) as path:
        kind = resolve_path(_RESIDUAL) if manifest.config.base else Policy
        policy: Policy = kind(manifest.config, weights_file.read_tensors(path), manifest.provenance)
    # The stored digest stays the policy's identity, whichever safetensors release wrote it.
    policy.manifest = manifest
    if manifest.probe and (change := largest_change(policy, manifest.probe)):
        raise CilError(
            Reason.NOT_REPRODUCIBLE,
            f"the network's code has changed since {store.uri} was trained: given the same inputs, "
            f"its actions differ by up to {change:.2g}. Undo the change, or train again. If it is "
            f"meant, remove `probe` from {_MANIFEST}; the stored scores then no longer hold",
        )
    return policy


def stored_digest(root: Store) -> str:
    """The weights digest of a stored policy, which is checked but not built."""
    manifest, store = _find(root)
    with store.open_checked(_WEIGHTS, manifest.weights_checksum):
        return manifest.weights_digest


def _find(root: Store) -> tuple[PolicyManifest, Store]:
    for store in (root.child(FOLDER), root):
        if stored := store.read_tagged(_MANIFEST):
            url = store.url(_MANIFEST)
            found = parse_document(PolicyManifest, stored.data, url, newest=FORMAT_VERSION)
            # The normalisation and the order of tasks decide the actions as much as the weights.
            due = PolicyManifest.describing(found.config, found.weights_checksum, found.provenance)
            notes = {"format_version": found.format_version, "probe": found.probe}
            if found != due.model_copy(update=notes):
                raise CilError(Reason.DAMAGED_DATA, f"{url} is damaged: its digests do not match")
            return found, store
    raise CilError(
        Reason.NOT_FOUND,
        f"no policy at {root.uri}; give a finished training run's storage uri or its policyUri",
    )
