# Prometheus rules for the autoscaler's and the collector's metrics.
groups:
  - name: cluster-orchestrator
    rules:
      - alert: ClusterOrchHistoryStale
        expr: time() - cluster_orch_history_last_sample_timestamp_seconds > 600
        for: 5m
        labels: {severity: warning}
        annotations: {summary: No cost has been saved for ten minutes. The collector's volume may be full.}
      - alert: ClusterOrchPodsUnscheduled
        expr: cluster_orch_pods{placement="unscheduled"} > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: Pods have had no node for 15 minutes. Their FailedScheduling events say why.}
      - alert: ClusterOrchSpendJumped
        expr: avg_over_time(cluster_orch_hourly_dollars{kind="spend"}[1h]) > 1.5 * avg_over_time(cluster_orch_hourly_dollars{kind="spend"}[1h] offset 1w)
        for: 1h
        labels: {severity: info}
        annotations: {summary: The cluster costs half as much again as at this time last week.}
      - alert: ClusterOrchMostlyIdle
        expr: cluster_orch_hourly_dollars{kind="idle"} > ignoring(kind) 0.5 * cluster_orch_hourly_dollars{kind="spend"}
        for: 6h
        labels: {severity: info}
        annotations: {summary: Over half the spend is for room that no pod asks for. The dashboard says why each node stays.}
      - alert: ClusterOrchMovesFailing
        expr: sum(increase(cluster_orch_moves_total{outcome="abandoned"}[1h])) > 10
        labels: {severity: warning}
        annotations: {summary: More than ten moves were given up in an hour. Their MoveAbandoned events say why.}
