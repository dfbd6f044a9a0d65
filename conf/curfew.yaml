# yaml-language-server: $schema=curfew.schema.json
# The smallest useful configuration. docs/configuration.md describes every key.
listen: 127.0.0.1:8080

upstreams:
  app:
    servers: http://127.0.0.1:9000

routes:
  # With no `match`, a route takes every request. Each gets two seconds in all, and then a 504.
  - upstream: app
    budget: 2s
