# yaml-language-server: $schema=curfew.schema.json
# A charge that has been sent runs to its end, and a caller that got a 504 can ask again for the result.
listen: 127.0.0.1:8080
receipt_store: sqlite:receipts.db

upstreams:
  payments:
    servers: http://127.0.0.1:9000
    concurrency: 64                 # what its database pool can take

defaults:
  upstream: payments
  caller_timeout: 10s

routes:
  - name: charge
    match: {path: /charges, methods: POST}
    budget: 8s                      # how long the caller waits
    min_budget: 500ms               # a charge is not begun for a caller who is about to leave
    finish_within: 2m               # how long the charge may run, and what the service is told
    max_body: 64KiB
    priority: high
    receipts: {require_key: true}   # the same Idempotency-Key gets the same answer, and is charged once

  - name: look-up
    match: {prefix: /charges, methods: GET}
    budget: 1s
    retry: {attempts: 2, try_timeout: 480ms}
