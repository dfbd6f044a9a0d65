# yaml-language-server: $schema=curfew.schema.json
# Most keys, in use. docs/configuration.md gives each one's default and meaning.
name: edge                          # this hop's name in Proxy-Status and Via
workers: auto

listen:
  - 127.0.0.1:${PORT:-8080}         # from the environment, with a default
  - address: 127.0.0.1:8081
    proxy_protocol: true            # behind a TCP load balancer, which must be in trusted_proxies
    half_close: wait                # for clients that shut down their side after the request
  # - address: "[::]:8443"
  #   tls: {cert: site.pem, key: site.key}

admin: 127.0.0.1:9901
access_log: stdout
trusted_proxies: [10.0.0.0/8, 127.0.0.1]
drain: auto

# Read besides Request-Timeout-Ms, grpc-timeout and Connect-Timeout-Ms.
deadline_headers:
  - x-envoy-expected-rq-timeout-ms
  - {name: X-Deadline, format: epoch_ms}

limits:
  head: 64KiB
  fields: 256
  head_timeout: 10s
  client_idle: 75s
  connections: auto
  streams: 128

# tracing: {otlp: "http://127.0.0.1:4318", sample: 0.01}

upstreams:
  api:
    servers:
      - http://127.0.0.1:9000
      - {url: "http://127.0.0.1:9001", weight: 2}
    margin: 10ms                    # taken off the time that the upstream is told
    connect_timeout: 250ms
    pool_idle: 4s                   # keep this below the server's own keep-alive timeout
    concurrency: auto
    health: {path: /healthz, every: 2s}
    send_headers: X-Deadline        # one item may stand for a list of one
  standby:
    servers: https://standby.example.com
    host: standby.example.com
    set_headers:
      X-Api-Key: ${STANDBY_KEY:-demo}
    pass_headers: Cookie            # as a fallback it sees no other credential of the caller
  payments:
    servers: unix:/run/payments.sock
    concurrency: 64
  grpc:
    servers: h2c://127.0.0.1:50051

# A route's own key replaces the one here.
defaults:
  upstream: api
  budget: 2s
  set_response_headers:
    Access-Control-Expose-Headers: Curfew-Reason, Curfew-Delivery

# Top-level keys that start with x- are ignored, which makes them a place for anchors.
x-read: &read
  budget: 800ms
  retry: {attempts: 3, try_timeout: 200ms, backoff: 25ms}

# The most specific match wins, whatever the order.
routes:
  - name: search
    match: {prefix: /search}
    budget: 500ms
    max_budget: 2s                  # a caller's header may ask for up to this
    min_budget: 20ms                # with less left, the search is not worth starting
    caller_timeout: 3s
    idempotent: true                # its POSTs are safe to repeat
    hedge: auto
    server_timing: true

  - name: catalogue
    <<: *read
    match: {host: [shop.example.com, "*.shop.example.com"], prefix: /items, methods: [GET, HEAD]}
    fallback: standby

  - name: recommendations
    <<: *read
    match: {path: /users/*/recommendations}
    priority: low                   # shed first under overload
    substitute: {status: 200, content_type: application/json, body: "[]"}

  - name: charge
    match: {path: /charges, methods: POST}
    upstream: payments
    budget: 5s
    finish_within: 2m               # once sent, a charge is not cancelled when its caller leaves
    max_body: 64KiB
    priority: high

  - name: events
    match: {prefix: /events}
    budget: none                    # a stream has no total, so it needs both of the next two
    first_byte: 5s
    idle: 30s
    tunnel_idle: 10m

  - name: grpc
    match: {headers: {Content-Type: application/grpc}}
    upstream: grpc

  - name: legacy
    match: {prefix: /v1}
    strip_prefix: true
    set_headers: {X-Api-Version: "1", X-Debug: null}
    mode: observe                   # log what the budget would cut, and cut nothing

  - name: everything-else
