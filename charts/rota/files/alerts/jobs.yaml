# Alerts that name the Job.
#
# Only the leader has these series, so they move to another pod at a failover, with a gap. `max by` drops the pod and
# `last_over_time` bridges the gap; without them, every alert would resolve and wait out its `for` again.
groups:
  - name: rota-jobs
    rules:
      - alert: RotaJobFailing
        expr: max by (namespace, kind, name) (last_over_time(rota_job_failing[3m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} failed, and has not succeeded since."
          description: Its status.lastRun names the run and the reason.

      - alert: RotaJobOverdue
        expr: >-
          max by (namespace, kind, name) (last_over_time(rota_job_overdue_runs[3m])) > 0
          or time() - max by (namespace, kind, name) (last_over_time(rota_job_next_run_timestamp_seconds[3m])) > 600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} is overdue."
          description: A run is past its finishWithin, or the next run's time has passed without a run or a skip.

      # Not increase() of a counter: misses are found as a leader starts, before its first scrape.
      - alert: RotaTicksMissed
        expr: time() - max by (namespace, kind, name) (max_over_time(rota_job_last_missed_timestamp_seconds[1h])) < 3600
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} missed a due time."
          description: Its schedule's status.lastSkip has the time and the count. Backfill what is still needed.

      - alert: RotaQueueStuck
        expr: >-
          max by (namespace, kind, name) (
            last_over_time(rota_job_queue_stalled_seconds{reason!~"Paused|OutsideWindow|JobSuspended"}[3m])
          ) > 1800
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The queue of {{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} does not move.
          description: Its status.waitingReason says why. With WaitingForSlot, look at the run in progress.

      - alert: RotaJobSkipping
        expr: max by (namespace, kind, name) (last_over_time(rota_job_open_problem{event="Skipped"}[3m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} skipped a due time, and has not succeeded since."
          description: Its schedule's status.lastSkip has the reason. With Overlap, look at the run in progress.

      - alert: RotaRunStuck
        expr: max by (namespace, kind, name) (last_over_time(rota_job_open_problem{event="Stuck"}[3m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A run of {{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} has waited longer than stuckAfter.
          description: The cause will not clear by itself. The run's status.message names it.

      - alert: RotaJobAtRisk
        expr: max by (namespace, kind, name) (last_over_time(rota_job_open_problem{event="AtRisk"}[3m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} is expected to miss its finishBy or finishWithin."
          description: There may still be time to act. `rota report` names the run, and `rota why` says what holds it up.

      - alert: RotaJobLate
        expr: max by (namespace, kind, name) (last_over_time(rota_job_open_problem{event="Late"}[3m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} has missed its finishBy or finishWithin."
          description: The run is unfinished, or its due time was skipped, for example by a pause.

      - alert: RotaInvalidResource
        expr: max by (namespace, kind, name, reason) (last_over_time(rota_resource_invalid[3m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} is not ready: {{ $labels.reason }}."
          description: Its Ready condition names the field and the cause.

      - alert: RotaNodeUnreachable
        expr: max by (namespace, kind, name) (last_over_time(rota_job_node_unreachable_runs[3m])) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: A run of {{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} is on a node that does not answer.
          description: The run's status.message names the node. The run keeps its slot until lostNodeTimeout has passed.

      - alert: RotaWorkerWithoutSlots
        expr: >-
          max by (namespace, name) (last_over_time(rota_worker_waiting_attempts[3m])) > 0
          and max by (namespace, name) (last_over_time(rota_worker_slots[3m])) == 0
        for: 10m
        labels: {severity: warning, kind: JobWorker}
        annotations:
          summary: Runs wait for JobWorker {{ $labels.namespace }}/{{ $labels.name }}, and none of its pods takes work.
          description: Its Ready condition names the cause, unless its maxPods is 0.

      - alert: RotaObjectsWithoutSeries
        expr: max by (namespace) (last_over_time(rota_objects_without_series[3m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Some objects in {{ $labels.namespace }} have no series, so no alert covers them.
          description: Delete the objects that are not needed, or raise metrics.objectsPerNamespace.
