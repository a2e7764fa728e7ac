# Build from the repository's root: docker build -f docker/server.Dockerfile -t frugalfed-server .
FROM python:3.11-slim-bookworm

COPY . /source
RUN pip install --no-cache-dir -c /source/constraints.txt /source \
    && useradd --create-home --uid 1000 frugalfed \
    && install -d -o frugalfed /state

ENV FLWR_TELEMETRY_ENABLED=0 FLWR_DISABLE_UPDATE_CHECK=1 FLWR_HOME=/state/flwr
USER 1000
WORKDIR /state
VOLUME /state

# Only the Fleet API is open. Whoever reaches the Control API can run code, so it stays on loopback.
EXPOSE 9092
ENTRYPOINT ["flower-superlink", "--disable-runtime-dependency-installation", "--database", "/state/link.db"]
