# One route, set from the environment. For more, mount a file of your own over this one.
listen: :8080
admin: :9901

upstreams:
  app:
    servers: ${CURFEW_UPSTREAM}

routes:
  - name: everything
    upstream: app
    budget: ${CURFEW_BUDGET}
    mode: ${CURFEW_MODE:-enforce}
