"""Learns what a recipe would make by starting its simulator in a process that can be killed."""

import multiprocessing
from multiprocessing.connection import Connection

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.branching.start import start_player
from cil_runtime.datasets.manifest import DatasetIdentity
from cil_runtime.generation.worker import SLACK_SECONDS, WorkerSettings, hung


def identify(settings: WorkerSettings, scene_timeout: float) -> DatasetIdentity:
    spawn = multiprocessing.get_context("spawn")
    ours, theirs = spawn.Pipe(duplex=False)
    process = spawn.Process(target=_answer, args=(settings, theirs))
    allowed = scene_timeout + SLACK_SECONDS
    with theirs:
        process.start()
    try:
        # `poll` takes no more than 2**31 milliseconds.
        if not ours.poll(min(allowed, 2**21)):
            raise hung("while starting", allowed)
        answer: DatasetIdentity | CilError = ours.recv()
    except EOFError:
        process.join(5)
        raise CilError(
            Reason.WORKER_LOST,
            f"the simulator's process ended with exit code {process.exitcode} while starting; it "
            "may be crashing, or short of memory",
        ) from None
    finally:
        ours.close()
        process.kill()
        process.join()
    if isinstance(answer, CilError):
        raise answer
    return answer


def _answer(settings: WorkerSettings, pipe: Connection) -> None:
    try:
        pipe.send(start_player(settings.recipe, settings.policy, settings.begun)[1])
    except CilError as error:
        pipe.send(error)
    except Exception as error:
        pipe.send(CilError(Reason.UNEXPECTED_ERROR, f"{type(error).__name__}: {error}"))
