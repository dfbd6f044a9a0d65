# For bench/soak, which fills in ROUND before each reload.
workers: 2
listen:
  - address: ${SOAK_HOST}:18080
  - address: ${SOAK_HOST}:18443
    tls: {cert: cert.pem, key: key.pem}
admin: ${SOAK_HOST}:18901
access_log: access.log

upstreams:
  steady:
    servers: http://${SOAK_HOST}:19000
    concurrency: none
  round-ROUND:
    servers: h2c://${SOAK_HOST}:19000
  http1:
    servers: http://${SOAK_HOST}:19001
  h2c:
    servers: h2c://${SOAK_HOST}:19002
    concurrency: 8
  mixed:
    servers:
      - http://${SOAK_HOST}:19001
      - h2c://${SOAK_HOST}:19002
      - https://${SOAK_HOST}:19003
    tls: {ca: cert.pem}
    health: {path: /healthz, every: 1s}

defaults: {budget: 10s}
routes:
  - {name: steady, match: {path: /steady}, upstream: steady}
  - {name: handshakes, match: {path: /handshakes}, upstream: round-ROUND}
  - {name: tunnels, match: {path: /tunnels}, upstream: steady}
  - {name: abandoned, match: {path: /abandoned}, upstream: steady}
  - {name: retried, match: {path: /retried}, upstream: mixed, retry: {attempts: 3}, fallback: steady}
  - {name: uploads, match: {path: /uploads}, upstream: mixed, finish_within: 20s}
  - {name: streams, match: {path: /streams}, upstream: mixed}
  - {name: hedged, match: {path: /hedged}, upstream: mixed, budget: 300ms, hedge: 50ms}
  - {name: grpc, match: {path: /grpc}, upstream: h2c, budget: 500ms}
  - {name: racing, match: {path: /racing}, upstream: http1}
  - {name: round-ROUND, match: {path: /round-ROUND}, upstream: round-ROUND}
