# A federation with TLS and keys, whose two virtual sites share the handwritten digits:
#   docker compose -f docker/demo.compose.yaml up
# For a demonstration only: every container here sees every key.
name: frugalfed-demo

x-part: &part
  image: frugalfed-client:0.3.0
  pull_policy: never
  init: true
  environment: {PYTHONUNBUFFERED: "1"}
  working_dir: /run/frugalfed
  volumes: ["shared:/run/frugalfed"]
x-service: &service
  <<: *part
  restart: unless-stopped
  healthcheck: {disable: true}
  depends_on: {init: {condition: service_completed_successfully}}

services:
  init:
    <<: *part
    command: frugalfed federation init fed --host server --sites site0,site1
  server:
    <<: *service
    command: frugalfed federation start fed
    healthcheck: {test: [CMD, test, -f, fed/server/state/nodes.json], interval: 5s, start_period: 60s}
  node0:
    <<: *service
    command: frugalfed site node --bundle fed/sites/site0 --socket 0.sock
  node1:
    <<: *service
    command: frugalfed site node --bundle fed/sites/site1 --socket 1.sock
  worker0:
    <<: *service
    network_mode: none
    command: frugalfed site worker --virtual 0 --state state0 --socket 0.sock
  worker1:
    <<: *service
    network_mode: none
    command: frugalfed site worker --virtual 1 --state state1 --socket 1.sock
  submit:
    <<: *part
    network_mode: none
    depends_on: {server: {condition: service_healthy}}
    command: >-
      frugalfed submit superlink=fed sites=[] partition.sites=2
      strategy=fedavg cycles=1 rounds=2 query.budget=100 train.epochs=10

volumes:
  shared:
