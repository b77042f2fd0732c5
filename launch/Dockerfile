# The image for launch/gke.sh. From the top of the checkout:
#   docker build -f launch/Dockerfile --build-arg ACCELERATOR=tpu -t IMAGE .     (or cuda, or cuda12)
FROM python:3.14-slim-trixie
ARG ACCELERATOR=tpu
# GKE mounts the NVIDIA driver there.
ENV PYTHONUNBUFFERED=1 LD_LIBRARY_PATH=/usr/local/nvidia/lib64
# A missing accelerator is then an error, not a run on the CPU. The input workers need the CPU back end too.
ENV JAX_PLATFORMS=${ACCELERATOR%12},cpu

COPY pyproject.toml README.md LICENSE launch/constraints.txt /source/
COPY configs /source/configs
COPY ovton_jax /source/ovton_jax
# On GPU nodes, JAX finds the other hosts through the kubernetes package.
RUN pip install --no-cache-dir --constraint /source/constraints.txt "/source[${ACCELERATOR}]" kubernetes==37.0.3

WORKDIR /work
# No shell stands between SIGTERM and Python.
ENTRYPOINT ["python", "-m", "ovton_jax.train"]
