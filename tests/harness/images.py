"""Build the test node's images from the project's Dockerfile, without a container registry.

Layers are kept in the user's cache folder, so after the first build a code change costs seconds.
"""

import dataclasses
import importlib.metadata
import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.harness.apiserver import REPOSITORY

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "cil-tests"
LAYOUT = CACHE / "oci"
BASE = "localhost/cil-test-base:bookworm"
TOOLS = "localhost/cil-test-tools:1"
"""BusyBox and MinIO: the sandbox image, a PyTorchJob's init container and the S3 server."""
FIRST_RELEASE = """\
ARG TODAY
FROM $TODAY
USER 0
COPY . /src
RUN --mount=type=secret,id=pip,target=/etc/pip.conf pip install --no-deps --force-reinstall /src
USER 1000:1000
"""


@dataclasses.dataclass(frozen=True)
class Images:
    operator: str
    runtime: str
    minio: str


def run(*command, **options):
    """Return a command's output, or raise with all that it said."""
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    if done.returncode:
        words = " ".join(map(str, command))
        raise RuntimeError(f"{words} exited {done.returncode}:\n{done.stdout[-4000:]}{done.stderr}")
    return done.stdout


def buildah(*arguments):
    storage = ("--root", CACHE / "buildah", "--runroot", CACHE / "buildah-run")
    return run("buildah", *storage, *arguments).strip()


def build_images():
    """Build what has changed, and leave every image in the OCI folder `LAYOUT`."""
    CACHE.mkdir(parents=True, exist_ok=True)
    present = buildah("images", "--format", "{{.Name}}:{{.Tag}}").split()
    if BASE not in present:
        _build_base()
    if TOOLS not in present:
        _build_tools()
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor() as pool:
        options = [*_pip_options(Path(scratch)), *_torch_options()]
        # Both targets start with the same stages: build those once, then the rest side by side.
        _build_target("package", options)
        operator, runtime = pool.map(lambda t: _build_target(t, options), ("operator", "runtime"))
    buildah("rmi", "--prune")
    _export({operator: "localhost/cil-operator", runtime: "localhost/cil-runtime", TOOLS: TOOLS})
    return Images(operator, runtime, TOOLS)


def build_first_release(folder, today):
    """Today's images with an earlier release's package in them, added to `LAYOUT`."""
    sources = {today.operator: "localhost/cil-operator", today.runtime: "localhost/cil-runtime"}
    names = {}
    with tempfile.TemporaryDirectory() as scratch:
        recipe = Path(scratch) / "Containerfile"
        recipe.write_text(FIRST_RELEASE)
        for target in ("operator", "runtime"):
            names[target] = f"localhost/cil-{target}:{folder.name}"
            buildah(
                *("build", "--isolation=chroot", "--pull-never", "--file", recipe),
                *("--build-arg", f"TODAY=localhost/cil-{target}", *_pip_options(Path(scratch))),
                *("--tag", names[target], folder),
            )
    _export(sources | {name: name for name in (*names.values(), TOOLS)})
    return Images(**names, minio=TOOLS)


def _build_base():
    with tempfile.TemporaryDirectory() as scratch:
        archive = Path(scratch) / "base.tar"
        packages = "--include=python3,python3-venv,ca-certificates"
        run("mmdebstrap", "--variant=apt", packages, "bookworm", archive)
        container = buildah("from", "scratch")
        buildah("add", container, archive, "/")
    buildah("config", "--env", "PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", container)
    buildah("commit", "--rm", container, BASE)


def _build_tools():
    container = buildah("from", "scratch")
    buildah("copy", container, shutil.which("busybox"), shutil.which("minio"), "/bin/")
    buildah("run", "--isolation=chroot", container, "/bin/busybox", "--install", "-s", "/bin")
    buildah("config", "--env", "PATH=/bin", "--cmd", "/bin/sleep infinity", container)
    buildah("commit", "--rm", container, TOOLS)


def _build_target(target, options):
    """Return a name that changes with the content, so that a kept cluster notices a rebuild."""
    buildah(
        *("build", "--layers", "--isolation=chroot", "--pull-never", "--target", target),
        *("--build-arg", f"BASE_IMAGE={BASE}", *options, "--tag", f"cil-{target}", REPOSITORY),
    )
    identity = buildah("inspect", "--type=image", "--format={{.FromImageID}}", f"cil-{target}")
    return f"localhost/cil-{target}:build-{identity[:12]}"


def _torch_options():
    """Choose the build that the tests themselves run, so that digests can be compared."""
    build = "cpu" if importlib.metadata.version("torch").endswith("+cpu") else "cuda"
    index = os.environ.get("TORCH_INDEX_URL", "")
    # PyPI's torch brings Triton, which can crash beside OSMesa. The CPU build doesn't.
    values = {"TORCH": build, "TORCH_INDEX_URL": index, "PACKAGES": "triton"}
    return [f"--build-arg={name}={value}" for name, value in values.items()]


def _pip_options(scratch):
    """Lend the build this machine's index, CA bundle and wheel folders, as mounts."""
    settings = {}
    lines = run(sys.executable, "-m", "pip", "config", "list").splitlines()
    for line in sorted(lines, key=lambda line: line.startswith(":env:")):
        key, _, value = line.partition("=")
        settings[key.rpartition(".")[2]] = value.strip("'")
    lent = {k: settings[k] for k in ("index-url", "cert", "find-links") if k in settings}
    config = scratch / "pip.conf"
    config.write_text("[global]\n" + "".join(f"{k} = {v}\n" for k, v in lent.items()))
    paths = [word for value in lent.values() for word in value.split() if Path(word).exists()]
    return [f"--secret=id=pip,src={config}", *(f"--volume={path}:{path}:ro" for path in paths)]


def _export(sources):
    """Write the images to `LAYOUT`, where layers that are already there aren't written again."""
    (LAYOUT / "index.json").unlink(missing_ok=True)
    storage = f"containers-storage:[{CACHE}/buildah+{CACHE}/buildah-run]"
    for name, source in sources.items():
        # `buildah push` would compress every layer anew each time.
        uncompressed = "--dest-oci-accept-uncompressed-layers"
        run("skopeo", "copy", uncompressed, storage + source, f"oci:{LAYOUT}:{name}")
    used = set()
    for entry in json.loads((LAYOUT / "index.json").read_text())["manifests"]:
        manifest = json.loads((LAYOUT / "blobs" / entry["digest"].replace(":", "/")).read_text())
        used.update(part["digest"] for part in (entry, manifest["config"], *manifest["layers"]))
    for digest, blob in _blobs().items():
        if digest not in used:
            blob.unlink()


def _blobs():
    return {f"sha256:{blob.name}": blob for blob in (LAYOUT / "blobs" / "sha256").iterdir()}


def write_archive(stream, known_digests):
    """Write the built images as one OCI archive, without the blobs that the reader has."""
    with tarfile.open(fileobj=stream, mode="w|", bufsize=1 << 20, copybufsize=1 << 20) as archive:
        missing = [blob for digest, blob in _blobs().items() if digest not in known_digests]
        for path in (LAYOUT / "oci-layout", LAYOUT / "index.json", *missing):
            archive.add(path, path.relative_to(LAYOUT))
