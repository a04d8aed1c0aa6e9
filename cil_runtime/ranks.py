"""The few things that ranks do together. One process alone needs no process group."""

import itertools
import json
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed import PrefixStore, Store  # type: ignore[attr-defined]
from torch.distributed.rendezvous import rendezvous

from cil_runtime.api.errors import CilError, Reason


class Ranks:
    """Every rank must call the same methods in the same order. Nothing they send is pickled."""

    def __init__(self, device: torch.device | None = None, store: Store | None = None) -> None:
        self.device = device or torch.device("cpu")
        self._store = store
        self._rounds = itertools.count()
        self.rank = 0 if store is None else dist.get_rank()
        self.size = 1 if store is None else dist.get_world_size()

    def share_of(self, count: int) -> range:
        """This rank's part of `range(count)`, which is empty if there are more ranks than that."""
        return range(self.rank, count, self.size)

    def sum(self, values: Tensor) -> Tensor:
        """Add up a CPU tensor over all ranks, in place."""
        if self._store is not None:
            dist.all_reduce(values)
        return values

    def broadcast(self, values: Tensor) -> None:
        """Give every rank the values of rank 0, in place."""
        if self._store is not None:
            dist.broadcast(values, src=0)

    def total(self, values: Mapping[str, float]) -> dict[str, float]:
        """Add up named numbers. Every rank gives the same names in the same order."""
        if self._store is None:
            return dict(values)
        summed = self.sum(torch.tensor(list(values.values()), dtype=torch.float64))
        return dict(zip(values, summed.tolist(), strict=True))

    @contextmanager
    def together(self) -> Iterator[None]:
        """Wait for all ranks after a block without collectives, and raise the first's `CilError`.

        Otherwise the others would report a broken connection, and not the cause.
        """
        if self._store is None:
            yield
            return
        failed, error = torch.zeros(self.size), None
        try:
            yield
        except CilError as own:
            failed[self.rank], error = 1, own
        if self.sum(failed).any():
            text = json.dumps([error.reason, error.message]) if error else ""
            reason, message = json.loads(self._share_text(text, source=int(failed.argmax())))
            raise CilError(Reason(reason), message) from error

    def lead(self, action: Callable[[], str]) -> str:
        """Run `action` on rank 0 alone, and give every rank its answer or its `CilError`."""
        with self.together():
            answer = "" if self.rank else action()
        return answer if self._store is None else self._share_text(answer, source=0)

    def share_out(self, count: int, work: Callable[[int], None]) -> None:
        """Call `work` on each of `range(count)`, on whichever rank is free first.

        However uneven the work, ranks then finish within one item of each other, so the collective
        that follows doesn't time out, and rank 0's numbers show the progress of all.
        """
        if self._store is None:
            for number in range(count):
                work(number)
            return
        key = f"claimed/{next(self._rounds)}"
        with self.together():
            try:
                while (number := self._store.add(key, 1) - 1) < count:
                    work(number)
            except CilError:
                # Claiming all that is left stops the others too.
                self._store.add(key, count)
                raise

    def _share_text(self, text: str, source: int) -> str:
        own = text.encode() if self.rank == source else b""
        data = bytearray(own.ljust(int(self.sum(torch.tensor([len(own)])))))
        dist.broadcast(torch.frombuffer(data, dtype=torch.uint8), src=source)
        return data.decode()


def limit_threads() -> None:
    """One thread, unless the user says otherwise.

    torch would start one for each of the node's cores, whatever a pod's limit, and results would
    depend on their number.
    """
    if "OMP_NUM_THREADS" not in os.environ:
        torch.set_num_threads(1)


@contextmanager
def join_ranks(*, cuda: bool) -> Iterator[Ranks]:
    """Meet the other processes that torchrun started."""
    device, backend = torch.device("cpu"), "gloo"
    if cuda:
        gpus = torch.cuda.device_count()
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0")) % gpus)
        torch.cuda.set_device(device)
        torch.backends.cuda.matmul.allow_tf32 = True
        # NCCL refuses ranks that share a GPU.
        if int(os.environ.get("LOCAL_WORLD_SIZE", "1")) <= gpus:
            backend = "cpu:gloo,cuda:nccl"
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield Ranks(device)
        return
    store, rank, size = next(rendezvous("env://"))
    # torchrun's store outlives the ranks that it restarts.
    store = PrefixStore(f"cil/{os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}", store)
    dist.init_process_group(backend, store=store, rank=rank, world_size=size)
    ranks = Ranks(device, store)
    yield ranks
    # After a failure the connections stay open until the process exits. By then this rank has
    # reported the cause, before the others can report the broken connection.
    ranks.sum(torch.zeros(1))
    dist.destroy_process_group()
