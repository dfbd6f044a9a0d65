# After a change: curfew check /etc/curfew/curfew.yaml && systemctl reload curfew
listen: 127.0.0.1:8080
admin: 127.0.0.1:9901
access_log: /var/log/curfew/access.log

upstreams:
  app:
    servers: http://127.0.0.1:9000

routes:
  - name: everything
    upstream: app
    budget: 10s
    # Nothing is cut yet. Remove this line once the status page shows that the budget fits.
    mode: observe
