# yaml-language-server: $schema=curfew.schema.json
# The second of three hops. Its budgets are below the edge's.
name: orders
listen: 127.0.0.1:8081
trusted_proxies: 127.0.0.1

upstreams:
  storage:
    servers: http://127.0.0.1:8082
    trust_delivery: true

defaults:
  upstream: storage

routes:
  - name: browse
    match: {prefix: /orders, methods: GET}
    budget: 2.5s

  # What the edge protects must be protected at every hop below it.
  - name: checkout
    match: {path: /orders, methods: POST}
    budget: 7s
    finish_within: 58s
