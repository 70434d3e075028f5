# The alerts of jobs.yaml, for an installation with per-Job series switched off. `namespace` is the operator's.
groups:
  - name: rota-totals
    rules:
      - alert: RotaJobFailing
        expr: max by (namespace, kind) (last_over_time(rota_failing_jobs[3m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} of Rota's {{ $labels.kind }}s failed, and have not succeeded since."
          description: kubectl get rjob,rflow --all-namespaces shows each one's last result.

      - alert: RotaJobOverdue
        expr: max by (namespace, kind) (last_over_time(rota_overdue_runs[3m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} runs of Rota's {{ $labels.kind }}s are past their finishWithin."
          description: kubectl get rrun,rcycle --all-namespaces shows what is unfinished.

      - alert: RotaTicksMissed
        expr: time() - max by (namespace) (max_over_time(rota_last_missed_timestamp_seconds[1h]) > 0) < 3600
        labels: {severity: warning}
        annotations:
          summary: Rota missed a due time.
          description: kubectl get rsched --all-namespaces shows each one's last skip.

      - alert: RotaQueueStuck
        expr: >-
          max by (namespace) (
            last_over_time(rota_queue_stalled_seconds{reason!~"Paused|OutsideWindow|JobSuspended"}[3m])
          ) > 1800
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: One of Rota's queues does not move.
          description: kubectl get rjob --all-namespaces -o wide shows what each waits for.

      - alert: RotaJobSkipping
        expr: max by (namespace) (last_over_time(rota_open_problems{event="Skipped"}[3m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} of Rota's Jobs and flows skipped a due time, and have not succeeded since."
          description: kubectl get rsched --all-namespaces shows each one's last skip.

      - alert: RotaRunStuck
        expr: max by (namespace) (last_over_time(rota_open_problems{event="Stuck"}[3m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} of Rota's Jobs and flows have a run that has waited longer than stuckAfter."
          description: kubectl get rrun,rcycle --all-namespaces shows what each waits for.

      - alert: RotaJobAtRisk
        expr: max by (namespace) (last_over_time(rota_open_problems{event="AtRisk"}[3m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} of Rota's Jobs and flows are expected to miss their finishBy or finishWithin."
          description: There may still be time to act. `rota report -A` names the runs.

      - alert: RotaJobLate
        expr: max by (namespace) (last_over_time(rota_open_problems{event="Late"}[3m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} of Rota's Jobs and flows have missed their finishBy or finishWithin."
          description: Look for unfinished runs, and for paused Jobs and schedules.

      - alert: RotaInvalidResource
        expr: max by (namespace, kind) (last_over_time(rota_invalid_resources[3m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} of Rota's {{ $labels.kind }}s are not ready."
          description: kubectl get rota --all-namespaces -o wide shows the causes.

      - alert: RotaNodeUnreachable
        expr: max by (namespace) (last_over_time(rota_node_unreachable_runs[3m])) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} of Rota's runs are on nodes that do not answer."
          description: kubectl get rrun --all-namespaces shows them with the reason NodeUnreachable.
