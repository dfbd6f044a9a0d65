# yaml-language-server: $schema=curfew.schema.json
# A gateway to two providers of the same completion API. Callers never see either key.
listen: 127.0.0.1:8080

upstreams:
  primary:
    servers: ${PRIMARY_URL:-https://primary.example.com}
    host: ${PRIMARY_HOST:-primary.example.com}
    set_headers:
      Authorization: Bearer ${PRIMARY_KEY:-unset}
  secondary:
    servers: ${SECONDARY_URL:-https://secondary.example.com}
    set_headers:
      Authorization: Bearer ${SECONDARY_KEY:-unset}

defaults:
  upstream: primary
  fallback: secondary               # after a 429, 502, 503 or 504, or when no response head comes in time
  idempotent: true                  # a second completion costs money but changes nothing
  max_body: 4MiB                    # also how much of a prompt is kept for the fallback

routes:
  # For streamed completions. Once a response has begun it stays with its provider.
  - name: chat
    match: {path: /v1/chat/completions, methods: POST}
    budget: 5m                      # the whole answer
    first_byte: 20s                 # the response head, from each provider
    idle: 30s                       # between tokens

  # One attempt at each provider, and time for both.
  - name: embeddings
    match: {path: /v1/embeddings, methods: POST}
    budget: 10s
    retry: {attempts: 1, try_timeout: 4.9s}
