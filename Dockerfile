# The base needs a shell, glibc 2.28 or later, and Python 3.11 to 3.14 with venv. Alpine's musl will not do.
ARG BASE=docker.io/library/python:3.11-slim

FROM ${BASE} AS dependencies
COPY requirements/operator.txt /requirements.txt
RUN python -m venv /opt/rota \
 && /opt/rota/bin/pip install --no-cache-dir --require-hashes --only-binary :all: -r /requirements.txt \
 && /opt/rota/bin/pip uninstall --yes pip setuptools

FROM ${BASE} AS package
COPY requirements/dev.txt /dev.txt
# Versions alone: pip takes no hashes from constraints.
RUN grep -o '^[^ ]*==[^ ]*' /dev.txt > /constraints.txt \
 && python -m venv /builder \
 && /builder/bin/pip install --no-cache-dir -c /constraints.txt hatchling
COPY . /source
# At its final path, which pip writes into the scripts.
RUN /builder/bin/pip wheel --no-cache-dir --no-deps --no-build-isolation --wheel-dir /wheels /source \
 && python -m venv --without-pip /opt/rota \
 && /builder/bin/pip --python /opt/rota/bin/python install --no-cache-dir --no-deps /wheels/*.whl

# The compiler runs on the machine that builds, and compiles for the image's architecture.
FROM --platform=${BUILDPLATFORM} ${BASE} AS gate
ARG TARGETARCH
COPY requirements/dev.txt /dev.txt
COPY gate /gate
# The compiler is large, so it is removed again before the layer is stored. It opens over 1,024 files at once,
# which buildah allows only with --ulimit, as in `make image`.
RUN sed -n '/^ziglang==/,/[^\\]$/p' /dev.txt > /compiler.txt \
 && python -m venv /compiler \
 && /compiler/bin/pip install --no-cache-dir --require-hashes -r /compiler.txt \
 && ZIG_GLOBAL_CACHE_DIR=/compiler/cache sh /gate/build.sh /compiler/bin/python /rota-gate ${TARGETARCH} \
 && rm -r /compiler

FROM ${BASE}
# `make generate` copies the version from pyproject.toml.
LABEL org.opencontainers.image.title="Rota" \
      org.opencontainers.image.version="0.2.0" \
      org.opencontainers.image.description="A Kubernetes operator for scheduled and on-demand jobs" \
      org.opencontainers.image.licenses="Apache-2.0"
# Two layers, so that a change to the source leaves the large one as it was.
COPY --from=dependencies /opt/rota /opt/rota
COPY --from=package /opt/rota /opt/rota
# Prestarted pods copy this program out of the image.
COPY --from=gate /rota-gate /rota-gate
ENV PATH=/opt/rota/bin:$PATH PYTHONDONTWRITEBYTECODE=1 PYTHONUNBUFFERED=1
# kopf asks for the user's name, and /etc/passwd has none for this uid, or for one that a cluster assigns.
ENV USER=rota
# A number, as runAsNonRoot cannot judge a name.
USER 65532:65532
EXPOSE 8180 8181
ENTRYPOINT ["rota"]
CMD ["operator"]
