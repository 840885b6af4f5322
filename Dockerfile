# One image for every process. BASE needs sh, sleep, and Python 3.11 or later with venv.
ARG BASE=python:3.11-slim
FROM ${BASE}
LABEL org.opencontainers.image.title="Pyroclast" org.opencontainers.image.licenses="Apache-2.0"

# The colocation agent shapes traffic with iproute2. A base without apt-get must bring its own.
RUN if command -v apt-get; then \
      apt-get update && apt-get install -y --no-install-recommends iproute2 \
      && rm -rf /var/lib/apt/lists/*; \
    fi

# The modules are compiled now, as nothing can be written at run time. This uses every core, unlike
# pip, and like pip passes over a file that does not compile.
RUN --mount=type=bind,target=/source \
    python3 -m venv /opt/pyroclast \
 && /opt/pyroclast/bin/pip install --no-cache-dir --no-compile /source \
 && { python3 -m compileall -q -j 0 /opt/pyroclast/lib || true; }

ENV PATH=/opt/pyroclast/bin:${PATH} PYTHONUNBUFFERED=1
USER 65532:65532
ENTRYPOINT ["pyroclast"]
