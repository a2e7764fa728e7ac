# Built by docker/compose.yaml. A site runs it as its worker, its SuperNode and its labelling page.
FROM python:3.11-slim-bookworm

# PyPI's own PyTorch is the CUDA build, with its libraries.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
COPY constraints.txt /source/
RUN pip install --no-cache-dir --constraint /source/constraints.txt \
    --index-url "$TORCH_INDEX" --no-deps torch torchvision
COPY . /source
# A new volume takes the socket folder's mode, so that any OWNER can use it.
RUN pip install --no-cache-dir --constraint /source/constraints.txt /source \
    && useradd --uid 1000 frugalfed \
    && install -d -m 1777 /run/frugalfed

ENV HOME=/tmp
USER 1000:1000

HEALTHCHECK --start-period=60s CMD ["test", "-S", "/run/frugalfed/worker.sock"]
CMD ["frugalfed", "site", "start", "/site", "--socket", "/run/frugalfed/worker.sock", "--worker-only"]
