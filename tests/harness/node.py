"""Start and stop the one-node test cluster, from outside its namespaces. Needs root.

`python -m tests.harness.node` keeps a node running until Ctrl-C, for tests started with
`CIL_TEST_KEPT_NODE=1`. The node's logs stay in `FOLDER` until the next start.
"""

import fcntl
import os
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import yaml

from tests.harness.apiserver import REPOSITORY, eventually, upstream_crds
from tests.harness.cluster import Cluster
from tests.harness.images import CACHE, build_images, run, write_archive
from tests.harness.node_init import NAME

FOLDER = CACHE / "node"
CTR = ("ctr", f"--address={FOLDER}/containerd.sock", "--namespace=k8s.io")


class Node(Cluster):
    """The running node."""

    def __init__(self):
        super().__init__(FOLDER / "kubeconfig", FOLDER)

    def kill(self, pod):
        """Send SIGKILL to the first container. No process inside it could do that."""
        container = pod["status"]["containerStatuses"][0]["containerID"].partition("://")[2]
        run(*CTR, "tasks", "kill", "--signal=SIGKILL", container)

    def load_images(self, *builds):
        """Make the images that were just built the node's only ones."""
        known = set(run(*CTR, "content", "list", "--quiet").split())
        command = [*CTR, "images", "import", "-"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as ctr:
            write_archive(ctr.stdin, known)
        assert ctr.returncode == 0, "containerd refused the images"
        # containerd lists each image twice: by its name and by its ID.
        rows = [line.split() for line in run(*CTR, "images", "list").splitlines()[1:]]
        wanted = {name for images in builds for name in vars(images).values()}
        current = {digest for name, _, digest, *_ in rows if name in wanted}
        if stale := [name for name, _, digest, *_ in rows if digest not in current]:
            run(*CTR, "images", "remove", *stale)


@contextmanager
def running_node():
    """A ready node with the upstream stand-ins, and its images. Waits for any other to stop."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / "lock").open("w") as lock, socket.create_server(("127.0.0.1", 0)) as door:
        fcntl.flock(lock, fcntl.LOCK_EX)
        # Even an idle node takes CPU time from the build.
        images = build_images()
        shutil.rmtree(FOLDER, ignore_errors=True)
        FOLDER.mkdir(mode=0o700)
        process = _start(door)
        try:
            node = _wait_until_ready(process, door.getsockname()[1])
            node.load_images(images)
            yield node, images
        finally:
            _stop(process)


def _start(door):
    command = (
        *("setpriv", "--pdeathsig=KILL"),
        *(
            "unshare",
            "--net",
            "--mount",
            "--pid",
            "--uts",
            "--fork",
            "--kill-child",
            "--mount-proc",
        ),
        *(sys.executable, "-m", "tests.harness.node_init", str(FOLDER), str(door.fileno())),
    )
    with (FOLDER / "init.log").open("w") as log:
        options = {"stdout": log, "stderr": log, "pass_fds": [door.fileno()]}
        return subprocess.Popen(command, cwd=REPOSITORY, start_new_session=True, **options)


def _wait_until_ready(process, port):
    eventually(lambda: (FOLDER / "started").exists() or process.poll() is not None, 400)
    assert process.poll() is None, (FOLDER / "init.log").read_text()
    kubeconfig = yaml.safe_load((FOLDER / "super-admin.conf").read_text())
    kubeconfig["clusters"][0]["cluster"]["server"] = f"https://127.0.0.1:{port}"
    (FOLDER / "kubeconfig").write_text(yaml.safe_dump(kubeconfig))
    node = Node()
    node.install_crds(upstream_crds())
    # Given both conditions at once, kubectl may ask for the second before the node exists.
    for condition in ("create", "condition=Ready"):
        node.kubectl("wait", f"--for={condition}", f"node/{NAME}", "--timeout=5m")
    return node


def _stop(process):
    if process.poll() is None:
        # `unshare` exits only once its child, and so every process of the node, is gone.
        for child in Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split():
            os.kill(int(child), signal.SIGKILL)
    process.wait()
    cgroups = Path("/sys/fs/cgroup")
    for top in (*cgroups.glob("kubepods"), *cgroups.glob("*/kubepods")):
        for folder, _, _ in os.walk(top, topdown=False):
            with suppress(OSError):
                os.rmdir(folder)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), running_node() as (kept, _):
        print(f"export CIL_TEST_KEPT_NODE=1 KUBECONFIG={kept.kubeconfig}", flush=True)
        signal.pause()
