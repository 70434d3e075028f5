# In each case the series move from pod a to pod b, with a gap between.
rule_files: [../../../charts/rota/files/alerts/jobs.yaml]
tests:
  - name: a failing Job stays one alert through a failover, until it succeeds
    interval: 1m
    input_series:
      - {series: 'rota_job_failing{namespace="billing",kind="Job",name="report",pod="a"}', values: 0 1x7 stale}
      - {series: 'rota_job_failing{namespace="billing",kind="Job",name="report",pod="b"}', values: _x10 1x5 0x5}
      - {series: 'rota_job_failing{namespace="billing",kind="Job",name="sound",pod="b"}', values: 0x20}
    alert_rule_test:
      - {eval_time: 3m, alertname: RotaJobFailing}
      - eval_time: 9m
        alertname: RotaJobFailing
        exp_alerts: &failing
          - exp_labels: &report {severity: warning, namespace: billing, kind: Job, name: report}
            exp_annotations:
              summary: Job billing/report failed, and has not succeeded since.
              description: Its status.lastRun names the run and the reason.
      - {eval_time: 11m, alertname: RotaJobFailing, exp_alerts: *failing}
      - {eval_time: 17m, alertname: RotaJobFailing}

  - name: a run is past its finishWithin
    interval: 1m
    input_series:
      - {series: 'rota_job_overdue_runs{namespace="billing",kind="Job",name="report",pod="a"}', values: 1x2 stale}
      - {series: 'rota_job_overdue_runs{namespace="billing",kind="Job",name="report",pod="b"}', values: _x4 1x4 stale}
    alert_rule_test:
      - eval_time: 6m
        alertname: RotaJobOverdue
        exp_alerts: &overdue
          - exp_labels: *report
            exp_annotations:
              summary: Job billing/report is overdue.
              description: A run is past its finishWithin, or the next run's time has passed without a run or a skip.
      - {eval_time: 13m, alertname: RotaJobOverdue}

  - name: a next run stays in the past
    interval: 1m
    input_series:
      - {series: 'rota_job_next_run_timestamp_seconds{namespace="billing",kind="Job",name="report"}', values: 60x20}
      - {series: 'rota_job_next_run_timestamp_seconds{namespace="billing",kind="Job",name="sound"}', values: 60+60x20}
    alert_rule_test:
      - {eval_time: 10m, alertname: RotaJobOverdue}
      - {eval_time: 18m, alertname: RotaJobOverdue, exp_alerts: *overdue}

  - name: a miss that one scrape saw is told for an hour
    interval: 1m
    input_series:
      - series: 'rota_job_last_missed_timestamp_seconds{namespace="billing",kind="Job",name="report",pod="a"}'
        values: _x5 290 stale
    alert_rule_test:
      - {eval_time: 4m, alertname: RotaTicksMissed}
      - eval_time: 5m
        alertname: RotaTicksMissed
        exp_alerts: &missed
          - exp_labels: *report
            exp_annotations:
              summary: Job billing/report missed a due time.
              description: Its schedule's status.lastSkip has the time and the count. Backfill what is still needed.
      - {eval_time: 60m, alertname: RotaTicksMissed, exp_alerts: *missed}
      - {eval_time: 66m, alertname: RotaTicksMissed}

  - name: a queue is stuck whatever the reason, unless someone meant it to wait
    interval: 1m
    input_series:
      - series: 'rota_job_queue_stalled_seconds{namespace="billing",kind="Job",name="report",reason="ApiError",pod="a"}'
        values: 0+60x44 stale
      - series: 'rota_job_queue_stalled_seconds{namespace="billing",kind="Job",name="report",reason="QuotaExceeded",pod="b"}'
        values: _x46 2760+60x20
      - series: 'rota_job_queue_stalled_seconds{namespace="billing",kind="Job",name="nightly",reason="OutsideWindow"}'
        values: 0+60x66
      - series: 'rota_job_queue_stalled_seconds{namespace="billing",kind="Job",name="moving",reason="WaitingForSlot"}'
        values: 90x66
    alert_rule_test:
      - {eval_time: 55m, alertname: RotaQueueStuck}
      - eval_time: 62m
        alertname: RotaQueueStuck
        exp_alerts:
          - exp_labels: *report
            exp_annotations:
              summary: The queue of Job billing/report does not move.
              description: Its status.waitingReason says why. With WaitingForSlot, look at the run in progress.

  - name: an object stays invalid, while another only arrived before its Job
    interval: 1m
    input_series:
      - series: 'rota_resource_invalid{namespace="billing",kind="JobSchedule",name="typo",reason="InvalidSpec",pod="a"}'
        values: 1x8 stale
      - series: 'rota_resource_invalid{namespace="billing",kind="JobSchedule",name="typo",reason="InvalidSpec",pod="b"}'
        values: _x10 1x10
      - series: 'rota_resource_invalid{namespace="billing",kind="JobSchedule",name="early",reason="JobNotFound"}'
        values: 1 stale
    alert_rule_test:
      - eval_time: 16m
        alertname: RotaInvalidResource
        exp_alerts:
          - exp_labels: {severity: warning, namespace: billing, kind: JobSchedule, name: typo, reason: InvalidSpec}
            exp_annotations:
              summary: "JobSchedule billing/typo is not ready: InvalidSpec."
              description: Its Ready condition names the field and the cause.

  - name: a node does not answer from the 5th minute to the 10th
    interval: 1m
    input_series:
      - {series: 'rota_job_node_unreachable_runs{namespace="billing",kind="Job",name="export"}', values: _x5 1x5 stale}
    alert_rule_test:
      - {eval_time: 4m, alertname: RotaNodeUnreachable}
      - eval_time: 8m
        alertname: RotaNodeUnreachable
        exp_alerts:
          - exp_labels: {severity: warning, namespace: billing, kind: Job, name: export}
            exp_annotations:
              summary: A run of Job billing/export is on a node that does not answer.
              description: The run's status.message names the node. The run keeps its slot until lostNodeTimeout has passed.
      - {eval_time: 15m, alertname: RotaNodeUnreachable}

  - name: one of two namespaces is past its share of series
    interval: 1m
    input_series:
      - {series: 'rota_objects_without_series{namespace="billing"}', values: 3x20}
      - {series: 'rota_objects_without_series{namespace="reports"}', values: 0x20}
    alert_rule_test:
      - {eval_time: 10m, alertname: RotaObjectsWithoutSeries}
      - eval_time: 16m
        alertname: RotaObjectsWithoutSeries
        exp_alerts:
          - exp_labels: {severity: warning, namespace: billing}
            exp_annotations:
              summary: Some objects in billing have no series, so no alert covers them.
              description: Delete the objects that are not needed, or raise metrics.objectsPerNamespace.

  - name: skipped ticks are told after half an hour without a success
    interval: 1m
    input_series:
      - {series: 'rota_job_open_problem{namespace="billing",kind="Job",name="report",event="Skipped"}', values: 1x40 stale}
    alert_rule_test:
      - eval_time: 35m
        alertname: RotaJobSkipping
        exp_alerts:
          - exp_labels: *report
            exp_annotations:
              summary: Job billing/report skipped a due time, and has not succeeded since.
              description: Its schedule's status.lastSkip has the reason. With Overlap, look at the run in progress.
      - {eval_time: 20m, alertname: RotaJobSkipping}

  - name: a stuck run is told until the Job succeeds
    interval: 1m
    input_series:
      - {series: 'rota_job_open_problem{namespace="billing",kind="Job",name="report",event="Stuck"}', values: 1x40 stale}
    alert_rule_test:
      - eval_time: 1m
        alertname: RotaRunStuck
        exp_alerts:
          - exp_labels: *report
            exp_annotations:
              summary: A run of Job billing/report has waited longer than stuckAfter.
              description: The cause will not clear by itself. The run's status.message names it.
      - {eval_time: 45m, alertname: RotaRunStuck}

  - name: a deadline at risk is told while the problem is open
    interval: 1m
    input_series:
      - {series: 'rota_job_open_problem{namespace="billing",kind="Job",name="report",event="AtRisk"}', values: 1x40 stale}
    alert_rule_test:
      - eval_time: 1m
        alertname: RotaJobAtRisk
        exp_alerts:
          - exp_labels: *report
            exp_annotations:
              summary: Job billing/report is expected to miss its finishBy or finishWithin.
              description: There may still be time to act. `rota report` names the run, and `rota why` says what holds it up.
      - {eval_time: 45m, alertname: RotaJobAtRisk}

  - name: a missed deadline is told until a run is in time
    interval: 1m
    input_series:
      - {series: 'rota_job_open_problem{namespace="billing",kind="Job",name="report",event="Late"}', values: 1x40 stale}
    alert_rule_test:
      - eval_time: 1m
        alertname: RotaJobLate
        exp_alerts:
          - exp_labels: *report
            exp_annotations:
              summary: Job billing/report has missed its finishBy or finishWithin.
              description: The run is unfinished, or its due time was skipped, for example by a pause.
      - {eval_time: 45m, alertname: RotaJobLate}

  - name: runs wait for a worker without slots, while a busy one and an idle one are fine
    interval: 1m
    input_series:
      - {series: 'rota_worker_waiting_attempts{namespace="billing",name="erp",pod="a"}', values: 3x4 stale}
      - {series: 'rota_worker_waiting_attempts{namespace="billing",name="erp",pod="b"}', values: _x6 3x14}
      - {series: 'rota_worker_slots{namespace="billing",name="erp",pod="a"}', values: 0x4 stale}
      - {series: 'rota_worker_slots{namespace="billing",name="erp",pod="b"}', values: _x6 0x7 8x6}
      - {series: 'rota_worker_waiting_attempts{namespace="billing",name="busy",pod="b"}', values: 9x20}
      - {series: 'rota_worker_slots{namespace="billing",name="busy",pod="b"}', values: 8x20}
      - {series: 'rota_worker_waiting_attempts{namespace="billing",name="idle",pod="b"}', values: 0x20}
      - {series: 'rota_worker_slots{namespace="billing",name="idle",pod="b"}', values: 0x20}
    alert_rule_test:
      - {eval_time: 8m, alertname: RotaWorkerWithoutSlots}
      - eval_time: 11m
        alertname: RotaWorkerWithoutSlots
        exp_alerts:
          - exp_labels: {severity: warning, namespace: billing, kind: JobWorker, name: erp}
            exp_annotations:
              summary: Runs wait for JobWorker billing/erp, and none of its pods takes work.
              description: Its Ready condition names the cause, unless its maxPods is 0.
      - {eval_time: 16m, alertname: RotaWorkerWithoutSlots}
