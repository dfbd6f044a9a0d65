# promtool test rules alerts_test.yaml
rule_files: [alerts.yaml]

tests:
  - name: an instance that stays away, but not one that restarts
    interval: 1m
    input_series:
      - series: up{job="curfew", instance="a"}
        values: 1 0 0 0 0
      - series: up{job="curfew", instance="b"}
        values: 1 1 1 1 0
    alert_rule_test:
      - alertname: CurfewDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: page, job: curfew, instance: a}
            exp_annotations: {summary: "a cannot be scraped."}

  - name: expiries, but not of callers that came too late
    interval: 1m
    input_series:
      - series: curfew_requests_total{route="slow", reason="ok"}
        values: 0+90x20
      - series: curfew_requests_total{route="slow", reason="deadline_exceeded"}
        values: 0+10x20
      - series: curfew_failures_total{route="slow", reason="deadline_exceeded", phase="response"}
        values: 0+10x20
      - series: curfew_requests_total{route="late", reason="deadline_exceeded"}
        values: 0+10x20
      - series: curfew_failures_total{route="late", reason="deadline_exceeded", phase="arrival"}
        values: 0+10x20
    alert_rule_test:
      - alertname: CurfewRequestsRunOutOfTime
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: page, route: slow}
            exp_annotations: {summary: "10% of slow runs out of time."}

  - name: a failing upstream, but not clients that leave
    interval: 1m
    input_series:
      - series: curfew_requests_total{route="broken", reason="ok"}
        values: 0+75x20
      - series: curfew_requests_total{route="broken", reason="connect_refused"}
        values: 0+25x20
      - series: curfew_requests_total{route="fine", reason="client_left"}
        values: 0+50x20
    alert_rule_test:
      - alertname: CurfewUpstreamFails
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: page, route: broken}
            exp_annotations: {summary: "25% of broken gets no usable answer."}

  - name: much shedding, but not a little
    interval: 1m
    input_series:
      - series: curfew_requests_total{route="busy", reason="ok"}
        values: 0+50x20
      - series: curfew_requests_total{route="busy", reason="overloaded"}
        values: 0+50x20
      - series: curfew_requests_total{route="calm", reason="ok"}
        values: 0+99x20
      - series: curfew_requests_total{route="calm", reason="overloaded"}
        values: 0+1x20
    alert_rule_test:
      - alertname: CurfewSheds
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: page, route: busy}
            exp_annotations: {summary: "50% of busy is shed for lack of room."}

  - name: a tight budget, but not a roomy one
    interval: 1m
    input_series:
      - series: curfew_budget_used_ratio_bucket{route="tight", le="0.75"}
        values: 0+80x60
      - series: curfew_budget_used_ratio_count{route="tight"}
        values: 0+100x60
      - series: curfew_budget_used_ratio_bucket{route="roomy", le="0.75"}
        values: 0+99x60
      - series: curfew_budget_used_ratio_count{route="roomy"}
        values: 0+100x60
    alert_rule_test:
      - alertname: CurfewBudgetIsTight
        eval_time: 50m
        exp_alerts:
          - exp_labels: {severity: ticket, route: tight}
            exp_annotations: {summary: "20% of tight uses over 75% of its budget."}

  - name: a server that no instance can use
    interval: 1m
    input_series:
      - series: curfew_server_healthy{instance="a", upstream="app", server="one"}
        values: 0+0x20
      - series: curfew_server_healthy{instance="b", upstream="app", server="one"}
        values: 0+0x20
      - series: curfew_server_healthy{instance="a", upstream="app", server="two"}
        values: 0+0x20
      - series: curfew_server_healthy{instance="b", upstream="app", server="two"}
        values: 1+0x20
    alert_rule_test:
      - alertname: CurfewServerIsUnhealthy
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: ticket, upstream: app, server: one}
            exp_annotations: {summary: "No instance can use one of app."}

  - name: a refused reload, until it is put right
    interval: 1m
    input_series:
      - series: curfew_last_reload_successful{instance="a"}
        values: 0+0x10
      - series: curfew_last_reload_successful{instance="b"}
        values: 0+0x7 1 1 1
    alert_rule_test:
      - alertname: CurfewReloadFailed
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: ticket, instance: a}
            exp_annotations: {summary: "a refused its configuration, and may not survive a restart."}

  - name: lines dropped now, but not long ago
    interval: 1m
    input_series:
      - series: curfew_log_lines_dropped_total{instance="a"}
        values: 0+1x10
      - series: curfew_log_lines_dropped_total{instance="b"}
        values: 0 9+0x9
    alert_rule_test:
      - alertname: CurfewDropsLogLines
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: ticket, instance: a}
            exp_annotations: {summary: "a cannot write all of its access log."}

  - name: spans dropped steadily, but not once
    interval: 1m
    input_series:
      - series: curfew_spans_dropped_total{instance="a"}
        values: 0+1x20
      - series: curfew_spans_dropped_total{instance="b"}
        values: 0+0x18 9 9
    alert_rule_test:
      - alertname: CurfewDropsSpans
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: ticket, instance: a}
            exp_annotations: {summary: "a cannot export all of its spans."}
