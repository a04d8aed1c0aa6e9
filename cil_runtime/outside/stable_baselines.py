"""Stable-Baselines3's models, live or from a file, with their `VecNormalize`."""

import pickle
import re
from copy import copy
from dataclasses import dataclass
from glob import glob
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from cil_runtime.outside.actors import Actor
from cil_runtime.outside.environment import Environment
from cil_runtime.outside.memory import Constant
from cil_runtime.storage import Store


@dataclass(frozen=True)
class Trained(Constant):
    """A model without its environments and its buffers, so that it can be sent to workers."""

    policy: Any
    normaliser: Any

    @classmethod
    def of(cls, model: Any, normaliser: Any = None) -> "Trained":
        normaliser = normaliser or model.get_vec_normalize_env()
        if normaliser is None and _was_normalised(vars(model)):
            raise ValueError(
                "it was trained with VecNormalize, and has none now; give the pair (model, "
                "normaliser), or the path of its file"
            )
        return cls.of_policy(model.policy, normaliser)

    @classmethod
    def of_policy(cls, policy: Any, normaliser: Any = None) -> "Trained":
        # A copy of a VecNormalize leaves its environments behind.
        return cls(policy, copy(normaliser))

    @classmethod
    def read(cls, path: Path, folder: Store, name: str) -> "Trained":
        """`path` is a local copy of the file `name` in `folder`."""
        from stable_baselines3.common.save_util import load_from_zip_file

        # Schedules are pickled functions, which another Python can't read, and acting needs none.
        unread = dict.fromkeys(("learning_rate", "lr_schedule", "clip_range", "clip_range_vf"))
        data, weights, _ = load_from_zip_file(path, custom_objects=unread, device="cpu")
        if not data or "policy_class" not in data:
            raise ValueError("it isn't a model that Stable-Baselines3 saved")
        arguments = {key: each for key, each in data["policy_kwargs"].items() if key != "device"}
        if _is_on_policy(data):
            arguments["use_sde"] = data["use_sde"]
        spaces = data["observation_space"], data["action_space"]
        policy = data["policy_class"](*spaces, lambda progress: 0.0, **arguments)
        policy.load_state_dict(weights["policy"])
        normalised = _was_normalised(data)
        # One that was only cloned has met no environment, and so can't say.
        is_known = _is_on_policy(data) and data["num_timesteps"]
        key = _normaliser_of(name, folder) if normalised or not is_known else None
        if key is None and normalised:
            raise ValueError(
                "it was trained with VecNormalize; save that beside it, as "
                f"{name.removesuffix('.zip')}_vecnormalize.pkl"
            )
        return cls(policy, key and pickle.loads(folder.read(key)))


def _is_on_policy(fields: dict[str, Any]) -> bool:
    return "gae_lambda" in fields


def _was_normalised(fields: dict[str, Any]) -> bool:
    """An off-policy model keeps both observations either way, so this can miss one."""
    raw, seen = fields.get("_last_original_obs"), fields.get("_last_obs")
    if raw is None or _is_on_policy(fields):
        return raw is not None
    return bool(getattr(raw, "dtype", None) != getattr(seen, "dtype", None))


def _normaliser_of(name: str, folder: Store) -> str | None:
    """The file named after the model, or else the only one that is named after no model.

    This covers the names that `CheckpointCallback` and RL Zoo give.
    """

    def owner(key: str) -> str:
        stem = PurePosixPath(key).stem.lower()
        return re.sub(r"vec_?(normali[sz]e|norm|env)|stats|[\W_]", "", stem)

    if folder.uri.startswith("s3://"):
        keys = [each.key for each in folder.list() if each.key.count("/") <= 1]
    else:
        # A listing would go through every folder below, and this may be a home directory.
        keys = [key for pattern in ("*", "*/*") for key in glob(pattern, root_dir=folder.uri)]
    models = {owner(key) for key in keys if key.endswith(".zip")}
    files = [key for key in keys if key.endswith(".pkl") and "replay_buffer" not in key]
    # Another run's folder has a model of its own.
    runs = {PurePosixPath(key).parent for key in keys if key.endswith(".zip") and "/" in key}
    files = [key for key in files if PurePosixPath(key).parent not in runs]
    files = [key for key in files if b"VecNormalize" in folder.read(key)[:200]]
    found = [key for key in files if owner(key) == owner(name)]
    found = found or [key for key in files if owner(key) not in models]
    if len(found) > 1:
        raise ValueError(f"its VecNormalize could be any of {', '.join(found)}; keep one beside it")
    return found[0] if found else None


class StableBaselines(Actor):
    can_sample = True

    def __init__(self, trained: Trained, environment: Environment) -> None:
        _require_fit(trained.policy, environment)
        self._trained, self._state = trained, None

    def act(self, environment: Environment) -> Any:
        import torch

        policy, normaliser, seen = (
            self._trained.policy,
            self._trained.normaliser,
            environment.native,
        )
        seen = normaliser.normalize_obs(seen) if normaliser else seen
        if self.rng is None:
            action, self._state = policy.predict(seen, self._state, deterministic=True)
        else:
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(int(self.rng.integers(2**63)))
                action, self._state = policy.predict(seen, self._state, deterministic=False)
        return action if action.ndim else action.item()


def _require_fit(policy: Any, environment: Environment) -> None:
    from gymnasium import spaces

    seen, done = policy.observation_space, policy.action_space
    if isinstance(seen, spaces.Dict):
        due: Any = {key: part.shape for key, part in seen.items()}
    else:
        due = seen.shape
    native = environment.native
    if isinstance(native, dict):
        found: Any = {key: np.shape(part) for key, part in native.items()}
    else:
        found = np.shape(native)
    if due != found:
        raise ValueError(f"it observes the shape {due}, and the environment gives {found}")
    if isinstance(done, spaces.Discrete):
        fits = done.n == len(environment.spec.kinds) and not environment.spec.max_coordinates
    elif isinstance(done, spaces.Box):
        own, bounds = np.array([done.low.ravel(), done.high.ravel()]), environment.bounds
        fits = bounds is not None and own.shape == np.shape(bounds) and np.allclose(own, bounds)
    else:
        return
    if not fits:
        raise ValueError(f"it acts in {done}, and the environment doesn't")
