# Build from the repository's root: docker build -f docker/client.Dockerfile -t frugalfed-client .
FROM python:3.11-slim-bookworm

COPY . /source
RUN pip install --no-cache-dir -c /source/constraints.txt /source \
    && useradd --create-home --uid 1000 frugalfed \
    && install -d -o frugalfed /state

ENV FLWR_TELEMETRY_ENABLED=0 FLWR_DISABLE_UPDATE_CHECK=1 FLWR_HOME=/state/flwr
USER 1000
WORKDIR /state
VOLUME /state

# A site runs this image twice, with a shared /state: as `frugalfed site worker` and as `flower-supernode`.
CMD ["frugalfed", "site", "worker", "--help"]
