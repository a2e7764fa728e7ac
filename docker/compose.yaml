# Builds the images that the bundles name: docker compose -f docker/compose.yaml build
services:
  server:
    image: frugalfed-server:0.2.0
    build: {context: .., dockerfile: docker/server.Dockerfile}
  client:
    image: frugalfed-client:0.2.0
    build: {context: .., dockerfile: docker/client.Dockerfile}
  client-cuda:
    image: frugalfed-client-cuda:0.2.0
    profiles: [cuda]
    build:
      context: ..
      dockerfile: docker/client.Dockerfile
      args: {TORCH_INDEX: "https://pypi.org/simple"}
