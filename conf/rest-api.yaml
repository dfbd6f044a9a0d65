# yaml-language-server: $schema=curfew.schema.json
# A REST API behind a load balancer that waits 30 seconds.
listen: 127.0.0.1:8080
admin: 127.0.0.1:9901
trusted_proxies: 10.0.0.0/8

upstreams:
  api:
    servers: [http://127.0.0.1:9000, http://127.0.0.1:9001]
    connect_timeout: 250ms          # a server that is down costs this much, and then the other is tried
    health: {path: /healthz}

defaults:
  upstream: api
  caller_timeout: 30s

routes:
  # Two attempts and the backoff between them fit the budget.
  - name: reads
    match: {methods: [GET, HEAD]}
    budget: 1s
    retry: {attempts: 2, try_timeout: 480ms}

  # No retry: a write that was sent may have been applied.
  - name: writes
    budget: 3s
    max_body: 1MiB

  - name: search
    match: {path: /search, methods: [GET, POST]}
    budget: 800ms
    min_budget: 50ms                # with less left, a search is not worth starting
    idempotent: true                # so its POSTs may be hedged too
    hedge: auto

  # The page is still useful without these.
  - name: recommendations
    match: {path: /users/*/recommendations, methods: GET}
    budget: 200ms
    priority: low
    substitute: {content_type: application/json, body: "[]"}

  - name: export
    match: {path: /users/*/export}
    budget: 10s
    max_budget: 25s                 # for callers that send Request-Timeout-Ms
    priority: low
