# Two images: `operator` (small; no torch, no Ray) and `runtime` (what the workload pods run).
# To install through a mirror, add: --secret id=pip,src=PATH/TO/pip.conf

# Any glibc image with bash, and Python 3.11 or newer with `venv`. One without apt must bring its own
# OSMesa, if pods are to draw.
ARG BASE_IMAGE=python:3.11-slim-bookworm

FROM ${BASE_IMAGE} AS base
ENV PATH=/opt/venv/bin:$PATH \
    PIP_DISABLE_PIP_VERSION_CHECK=1 \
    PIP_NO_CACHE_DIR=1 \
    PYTHONUNBUFFERED=1
RUN python3 -m venv /opt/venv

# The dependency layers depend on these lists alone, so no other edit rebuilds them.
# onnxruntime plays a loop's `initFrom` file.
FROM base AS requirements
COPY pyproject.toml docker/requirements.py /src/
RUN python /src/requirements.py /src/pyproject.toml operator > /operator.txt \
 && python /src/requirements.py /src/pyproject.toml runtime tracking > /runtime.txt \
 && echo onnxruntime >> /runtime.txt

FROM base AS package
COPY . /src
RUN --mount=type=secret,id=pip,target=/etc/pip.conf \
    pip install --no-deps --no-warn-script-location --prefix /install /src

FROM base AS operator
COPY constraints.txt /opt/
COPY --from=requirements /operator.txt /opt/requirements.txt
RUN --mount=type=secret,id=pip,target=/etc/pip.conf \
    pip install --constraint /opt/constraints.txt --requirement /opt/requirements.txt
COPY --from=package /install /opt/venv
# The user has no entry in /etc/passwd, and /tmp is the one folder that pods can write.
ENV HOME=/tmp USER=cil
USER 1000:1000
ENTRYPOINT ["python", "-m", "cil_operator"]

FROM base AS runtime
# `cuda` also runs without a GPU. `cpu` is several GB smaller.
ARG TORCH=cuda
# Where torch alone comes from. PyTorch publishes one index for its CPU build and one for each CUDA version.
ARG TORCH_INDEX_URL=
COPY constraints.txt /opt/
COPY --from=requirements /runtime.txt /opt/requirements.txt
COPY docker/install-runtime /opt/
RUN --mount=type=secret,id=pip,target=/etc/pip.conf \
    bash /opt/install-runtime "$TORCH" "$TORCH_INDEX_URL"
# MuJoCo draws with OSMesa on a CPU. With MUJOCO_GL=egl, EGL passes the work to a GPU's driver.
# torch.compile needs g++, and Python's headers from the base image.
RUN if command -v apt-get; then \
      apt-get update && apt-get install --yes --no-install-recommends g++ libosmesa6 libegl1 \
      && rm -rf /var/lib/apt/lists/*; \
    fi
# More for pip to install, such as a simulator: PACKAGES='Box2D minigrid'.
ARG PACKAGES=
RUN --mount=type=secret,id=pip,target=/etc/pip.conf \
    [ -z "$PACKAGES" ] || pip install --constraint /opt/constraints.txt $PACKAGES
COPY --from=package /install /opt/venv
ENV HOME=/tmp USER=cil
# GKE mounts the driver in these folders. NVIDIA's runtime leaves out EGL unless asked for graphics.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib:/usr/local/nvidia/lib64 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility,graphics
USER 1000:1000
CMD ["cil", "--help"]
