# Built by docker/compose.yaml. The server only averages and scores, so it gets PyTorch for CPUs.
FROM python:3.11-slim-bookworm

COPY constraints.txt /source/
RUN pip install --no-cache-dir --constraint /source/constraints.txt \
    --index-url https://download.pytorch.org/whl/cpu --no-deps torch torchvision
COPY . /source
RUN pip install --no-cache-dir --constraint /source/constraints.txt /source \
    && useradd --uid 1000 frugalfed

ENV HOME=/tmp
USER 1000:1000
WORKDIR /bundle
VOLUME /bundle

# Only the Fleet API. Whoever reaches the Control API can run code, so it stays on loopback.
EXPOSE 9092
HEALTHCHECK --start-period=60s \
    CMD ["python", "-c", "import socket; socket.create_connection(('127.0.0.1', 9092), 5)"]
CMD ["frugalfed", "federation", "start", "/bundle", "--port", "9092"]
