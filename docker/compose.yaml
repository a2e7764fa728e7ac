# Builds the images that the bundles name: docker compose -f docker/compose.yaml build
# To build from mirrors, set BASE, PIP_INDEX_URL and TORCH_INDEX.
x-mirrors: &mirrors {BASE: null, PIP_INDEX_URL: null, TORCH_INDEX: null}

services:
  server:
    image: frugalfed-server:0.3.0
    build: {context: .., dockerfile: docker/server.Dockerfile, args: *mirrors}
  client:
    image: frugalfed-client:0.3.0
    build: {context: .., dockerfile: docker/client.Dockerfile, args: *mirrors}
  client-cuda:
    image: frugalfed-client-cuda:0.3.0
    profiles: [cuda]
    build:
      context: ..
      dockerfile: docker/client.Dockerfile
      args: {<<: *mirrors, TORCH_INDEX: "${PIP_INDEX_URL:-https://pypi.org/simple}"}
