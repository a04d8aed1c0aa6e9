"""The gymnasium simulator's options, and the environment and the expert that they name."""

import inspect
from collections.abc import Callable
from numbers import Real
from typing import Annotated, Any, Literal

from pydantic import Field

from cil_runtime.api.base import Struct, matching
from cil_runtime.api.errors import CilError, Reason, suggestion
from cil_runtime.plugins import PROVIDED, resolve_path
from cil_runtime.simulators.core import times_to_hold
from cil_runtime.simulators.randomization import Randomization

# Listed so that checking a resource that names one imports no physics, and because their whole
# state is known to be MuJoCo's, which makes their snapshots small and quick.
MUJOCO_V5 = (
    "Ant-v5",
    "HalfCheetah-v5",
    "Hopper-v5",
    "Humanoid-v5",
    "HumanoidStandup-v5",
    "InvertedDoublePendulum-v5",
    "InvertedPendulum-v5",
    "Pusher-v5",
    "Reacher-v5",
    "Swimmer-v5",
    "Walker2d-v5",
)

SUCCESS_KEYS = ("is_success", "success", "solved")

Expert = Callable[[Any, dict[str, Any], Any], Any]
"""From the observation, the info and the environment to an action of the environment's own."""

_Module = Annotated[str, *matching(r"\w+(\.\w+)*", "a module's name")]
_Function = Annotated[str, *matching(r"\w+(\.\w+)*:\w+(\.\w+)*", "module:function")]


class GymnasiumOptions(Struct):
    """`spec.simulator.options` for gymnasium."""

    environment: str | None = None
    """Unset, the one that `spec.tasks` names."""
    make: _Function | None = None
    """A function that returns the environment, which then needn't be registered."""
    steps_per_decision: Annotated[int, Field(ge=1, le=1000)] | Literal["auto"] = 1
    """Environment steps for which each action is held. Their rewards are summed. `auto` holds it
    for about 0.035 s, if the environment says how long its step is."""
    arguments: dict[str, Any] = Field(default={})
    """Keyword arguments of the environment, such as `ctrl_cost_weight`."""
    imports: tuple[_Module, ...] = ()
    """Modules that register environments when they are imported."""
    expert: _Function | None = None
    """A function from the environment's own observation to its own action."""
    success_key: str | None = None
    """The key of `info` that signals success. Unset, is_success, success or solved."""
    success_reward: float | None = None
    """What each step scores from success on. Unset, above the rewards seen on starting."""
    restoring: Literal["auto", "state", "copy", "fork", "replay"] = "auto"
    """How a state is returned to. `auto` takes the first that agrees with straight play."""
    randomize: Randomization = Randomization()
    proprioception: tuple[str, ...] = ()
    """What a real robot knows of itself: keys of the observation, or parts such as `[0]`."""
    instructions: tuple[str, ...] = ()
    """Wordings of what is to be done."""


class AnyEnvironment(tuple[str, ...]):
    """The tasks on offer: lists `MUJOCO_V5`, and leaves other ids to `require_registered`."""

    def __contains__(self, name: object) -> bool:
        return True


def require_registered(settings: GymnasiumOptions, name: str) -> None:
    """Import `settings.imports`, and refuse an id that Gymnasium then doesn't know."""
    for module in settings.imports:
        _resolve("imports", module)
    if settings.make:
        _resolve("make", settings.make)
    if settings.make or name in MUJOCO_V5:
        return
    import gymnasium

    if name not in gymnasium.registry and name not in PROVIDED:
        hint = suggestion(name, gymnasium.registry) or "."
        raise CilError(
            Reason.INVALID_SETTINGS,
            f"spec.tasks: gymnasium has no task {name!r}{hint} If a package registers it, "
            "name that package in spec.simulator.options.imports",
        )


def make(settings: GymnasiumOptions) -> Any:
    """The environment, with the wrappers that it was registered with."""
    import gymnasium

    if settings.environment is None:
        raise CilError(
            Reason.INVALID_SETTINGS,
            "gymnasium needs an environment: name one as the task, or as the option environment",
        )
    require_registered(settings, settings.environment)
    try:
        if settings.make:
            env = _resolve("make", settings.make)(**settings.arguments)
            if not isinstance(env, gymnasium.Env):
                message = f"{settings.make} returned a {type(env).__name__}, not one gymnasium.Env"
                raise CilError(Reason.INVALID_SETTINGS, message)
            return env
        spec = PROVIDED.get(settings.environment, settings.environment)
        return gymnasium.make(spec, disable_env_checker=True, **settings.arguments)
    except (gymnasium.error.DependencyNotInstalled, ImportError) as error:
        raise CilError(Reason.MISSING_EXTRA, f"{settings.environment}: {error}") from error
    except (TypeError, ValueError, OSError) as error:
        raise CilError(
            Reason.INVALID_SETTINGS, f"spec.simulator.options.arguments: {error}"
        ) from error


def seconds_per_step(env: Any) -> float | None:
    """By the names that Gymnasium's own environments, its CartPole and OGBench use."""
    for name in ("dt", "tau", "control_timestep"):
        value = getattr(env, name, None)
        seconds = value() if callable(value) else value
        if isinstance(seconds, Real) and float(seconds) > 0:
            return float(seconds)
    return None


def steps_held(settings: GymnasiumOptions, seconds_per_step: float | None) -> int:
    if settings.steps_per_decision != "auto":
        return settings.steps_per_decision
    return times_to_hold(seconds_per_step)


def load_expert(settings: GymnasiumOptions) -> Expert | None:
    """The expert, which is also given `info` and `env` if it has parameters of those names."""
    if settings.expert is None:
        return None
    act = _resolve("expert", settings.expert)
    try:
        signature = inspect.signature(act)
        wanted = [name for name in list(signature.parameters)[1:] if name in ("info", "env")]
        signature.bind(None, **dict.fromkeys(wanted))
    except (TypeError, ValueError) as error:
        raise CilError(
            Reason.INVALID_SETTINGS,
            f"spec.simulator.options.expert: {settings.expert} must be a function "
            f"act(observation), and may also take info and env: {error}",
        ) from error

    def expert(observation: Any, info: dict[str, Any], env: Any) -> Any:
        offered = {"info": info, "env": env}
        return act(observation, **{name: offered[name] for name in wanted})

    return expert


def _resolve(option: str, path: str) -> Any:
    try:
        return resolve_path(path if ":" in path else f"{path}:")
    except (AttributeError, ImportError) as error:
        raise CilError(
            Reason.INVALID_SETTINGS,
            f"spec.simulator.options.{option}: can't load {path!r}: {error}",
        ) from error
