# The shares are starting points: set them from each service's own objectives.
groups:
  - name: curfew
    rules:
      - alert: CurfewDown
        expr: up{job="curfew"} == 0
        for: 2m
        labels: {severity: page}
        annotations: {summary: "{{ $labels.instance }} cannot be scraped."}

      - alert: CurfewRequestsRunOutOfTime
        # Expiries on arrival are left out: those callers came with no time to give.
        expr: |
          sum by (job, route) (rate(curfew_failures_total{reason=~".*_timeout|deadline_exceeded|upstream_deadline",
                                                          phase!~"arrival|tunnel"}[5m]))
            / sum by (job, route) (rate(curfew_requests_total[5m])) > 0.02
        for: 5m
        labels: {severity: page}
        annotations: {summary: "{{ $value | humanizePercentage }} of {{ $labels.route }} runs out of time."}

      - alert: CurfewUpstreamFails
        expr: |
          sum by (job, route) (rate(curfew_requests_total{
              reason=~"no_server|dns_failed|connect_refused|tls_failed|upstream_closed|upstream_invalid"}[5m]))
            / sum by (job, route) (rate(curfew_requests_total[5m])) > 0.02
        for: 5m
        labels: {severity: page}
        annotations: {summary: "{{ $value | humanizePercentage }} of {{ $labels.route }} gets no usable answer."}

      - alert: CurfewSheds
        expr: |
          sum by (job, route) (rate(curfew_requests_total{reason="overloaded"}[5m]))
            / sum by (job, route) (rate(curfew_requests_total[5m])) > 0.02
        for: 5m
        labels: {severity: page}
        annotations: {summary: "{{ $value | humanizePercentage }} of {{ $labels.route }} is shed for lack of room."}

      - alert: CurfewBudgetIsTight
        expr: |
          1 - sum by (job, route) (rate(curfew_budget_used_ratio_bucket{le="0.75"}[15m]))
            / sum by (job, route) (rate(curfew_budget_used_ratio_count[15m])) > 0.05
        for: 30m
        labels: {severity: ticket}
        annotations: {summary: "{{ $value | humanizePercentage }} of {{ $labels.route }} uses over 75% of its budget."}

      - alert: CurfewServerIsUnhealthy
        expr: max by (job, upstream, server) (curfew_server_healthy) == 0
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: "No instance can use {{ $labels.server }} of {{ $labels.upstream }}."}

      - alert: CurfewReloadFailed
        expr: curfew_last_reload_successful == 0
        for: 5m
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.instance }} refused its configuration, and may not survive a restart."}

      - alert: CurfewDropsLogLines
        expr: rate(curfew_log_lines_dropped_total[5m]) > 0
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.instance }} cannot write all of its access log."}

      - alert: CurfewDropsSpans
        expr: rate(curfew_spans_dropped_total[5m]) > 0
        for: 15m
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.instance }} cannot export all of its spans."}
