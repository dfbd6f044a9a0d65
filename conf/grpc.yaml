# yaml-language-server: $schema=curfew.schema.json
# A gRPC service. A client's grpc-timeout sets the deadline, up to max_budget; `budget` is for clients that set none.
listen: 127.0.0.1:8080

upstreams:
  inventory:
    servers: [h2c://127.0.0.1:50051, h2c://127.0.0.1:50052]
    connect_timeout: 250ms

defaults:
  upstream: inventory

routes:
  - name: calls
    match: {prefix: /shop.Inventory}
    budget: 2s
    max_budget: 10s

  # Every gRPC call is a POST, so a read is repeated only where its route says that this is safe.
  - name: get-item
    match: {path: /shop.Inventory/GetItem}
    budget: 1s
    max_budget: 5s
    idempotent: true
    retry: {attempts: 3, try_timeout: 300ms}

  # A stream has no total. It must begin in time, and keep moving.
  - name: watch-stock
    match: {path: /shop.Inventory/WatchStock}
    budget: none
    first_byte: 5s
    idle: 2m

  - name: health
    match: {prefix: /grpc.health.v1.Health/Check}
    budget: 500ms
    priority: high
