# For a scrape job named "tsadaemon". These watch the watcher: stability alarms themselves go out by MQTT and
# webhooks, long before a scrape could see them.
groups:
  - name: tsadaemon
    rules:
      - alert: TsaDown
        expr: up{job="tsadaemon"} == 0 or absent(up{job="tsadaemon"})
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "The stability monitor {{ $labels.instance }} does not answer"
      - alert: TsaBlind
        expr: tsa_state{state="blind"} == 1
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} could not assess a fault now; /api/status says why"
      - alert: TsaAlarmsUndelivered
        expr: tsa_outbox_waiting{output!~"mqtt test .*"} > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} messages are waiting for {{ $labels.output }}"
      - alert: TsaMessagesLost
        expr: increase(tsa_dropped_total{reason=~"undelivered messages|unstored changes|error messages"}[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has lost {{ $labels.reason }}"
      - alert: TsaGridInsecure
        expr: tsa_margins_state{state="insecure"} == 1
        for: 30s
        labels: {severity: warning}
        annotations:
          summary: "The grid of {{ $labels.instance }} would not survive a contingency; /api/margins says what to back off"
      - alert: TsaMarginsUnknown
        expr: tsa_margins_state{state="unknown"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot tell whether the grid is secure; /api/margins says why"
      - alert: TsaDegraded
        expr: tsa_problem == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has a problem of the kind '{{ $labels.kind }}'; /api/status has the details"
      - alert: TsaSlowVerdicts
        expr: >-
          increase(tsa_verdict_latency_seconds_count[1h])
          > ignoring(le) increase(tsa_verdict_latency_seconds_bucket{le="0.25"}[1h])
        labels: {severity: warning}
        annotations:
          summary: "A verdict on {{ $labels.instance }} took over 250 ms"
      - alert: TsaUnreadableMessages
        expr: rate(tsa_dropped_total{reason=~"malformed messages|oversized messages"}[5m]) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps receiving {{ $labels.reason }}; its log names the topic"
      - alert: TsaReconnecting
        expr: increase(tsa_broker_connections_total[30m]) > 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps losing its broker"
      - alert: TsaPmuLosingFrames
        expr: avg_over_time(tsa_pmu_loss_ratio[10m]) > 0.1 and on(instance) tsa_ready == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pmu }} is losing {{ $value | humanizePercentage }} of its frames"
      - alert: TsaPmuClock
        expr: tsa_pmu_clock_locked == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The clock of {{ $labels.pmu }} is unlocked or wrong"
