# yaml-language-server: $schema=curfew.schema.json
# The last of three hops, and the only one that retries: it is nearest to the failure.
name: storage
listen: 127.0.0.1:8082
trusted_proxies: 127.0.0.1

upstreams:
  store:
    servers: [http://127.0.0.1:9000, http://127.0.0.1:9001]
    connect_timeout: 250ms

defaults:
  upstream: store

routes:
  - name: read
    match: {methods: GET}
    budget: 2s
    retry: {attempts: 3, try_timeout: 600ms}

  - name: write
    budget: 6s
    finish_within: 56s
