# yaml-language-server: $schema=curfew.schema.json
# The first of three hops. Check them together: curfew check conf/chain-*.yaml
name: edge
listen: 127.0.0.1:8080

upstreams:
  orders:                           # the `name` in chain-orders.yaml, which is what links the two files
    servers: http://127.0.0.1:8081
    trust_delivery: true

defaults:
  upstream: orders
  caller_timeout: 10s

routes:
  - name: browse
    match: {prefix: /orders, methods: GET}
    budget: 3s

  - name: checkout
    match: {path: /orders, methods: POST}
    budget: 8s
    finish_within: 1m
