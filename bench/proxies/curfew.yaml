# curfew with its defaults: admission, request ids and metrics are on. It is never told the upstream's capacity.
workers: {{workers}}
#if log
access_log: {{log_file}}
#else
access_log: none
#end

#if metrics
admin: {{listen}}
listen: unix:unused.sock
#else
listen:
  - address: {{listen}}
    #if tls
    tls: {cert: cert.pem, key: key.pem}
    #end
#end

upstreams:
  service:
    servers:
      #each server servers
      #if upstream_tls
      - https://{{server}}
      #else
      #if upstream_http2
      - h2c://{{server}}
      #else
      - http://{{server}}
      #end
      #end
      #end
    #if upstream_tls
    tls: {ca: cert.pem, server_name: localhost}
    #end
    #if unlimited
    concurrency: none
    #end

defaults:
  upstream: service
  budget: {{budget_ms}}ms
  #if attempts
  retry: {attempts: {{attempts}}, backoff: 1ms}
  #end
  #if hedge
  hedge: auto
  #end

routes:
  - name: main
  #each number routes
  - match: {prefix: /route{{number}}}
  #end
