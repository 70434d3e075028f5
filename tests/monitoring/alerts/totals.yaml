rule_files: [../../../charts/rota/files/alerts/totals.yaml]
tests:
  - name: all is well
    interval: 1m
    input_series:
      - {series: 'rota_failing_jobs{kind="Job"}', values: 0x40}
      - {series: 'rota_overdue_runs{kind="Job"}', values: 0x40}
      - {series: rota_last_missed_timestamp_seconds, values: 0x40}
      - {series: 'rota_queue_stalled_seconds{reason="Paused"}', values: 9000x40}
      - {series: 'rota_invalid_resources{kind="Job"}', values: 0x40}
    alert_rule_test:
      - {eval_time: 40m, alertname: RotaJobFailing}
      - {eval_time: 40m, alertname: RotaJobOverdue}
      - {eval_time: 40m, alertname: RotaTicksMissed}
      - {eval_time: 40m, alertname: RotaQueueStuck}
      - {eval_time: 40m, alertname: RotaInvalidResource}

  - name: nothing is, and the leader changes in the 33rd minute
    interval: 1m
    input_series:
      - {series: 'rota_failing_jobs{kind="Job",pod="a"}', values: &before 2x32 stale}
      - {series: 'rota_failing_jobs{kind="Job",pod="b"}', values: &after _x34 2x5}
      - {series: 'rota_overdue_runs{kind="Job",pod="a"}', values: *before}
      - {series: 'rota_overdue_runs{kind="Job",pod="b"}', values: *after}
      - {series: 'rota_invalid_resources{kind="Job",pod="a"}', values: *before}
      - {series: 'rota_invalid_resources{kind="Job",pod="b"}', values: *after}
      - {series: 'rota_last_missed_timestamp_seconds{pod="a"}', values: 0 50x31 stale}
      - {series: 'rota_last_missed_timestamp_seconds{pod="b"}', values: 0x40}
      - {series: 'rota_queue_stalled_seconds{reason="QuotaExceeded",pod="a"}', values: 9000x32 stale}
      - {series: 'rota_queue_stalled_seconds{reason="QuotaExceeded",pod="b"}', values: _x34 9000x5}
    alert_rule_test:
      - eval_time: 35m
        alertname: RotaJobFailing
        exp_alerts:
          - exp_labels: &of-jobs {severity: warning, kind: Job}
            exp_annotations:
              summary: 2 of Rota's Jobs failed, and have not succeeded since.
              description: kubectl get rjob,rflow --all-namespaces shows each one's last result.
      - eval_time: 35m
        alertname: RotaJobOverdue
        exp_alerts:
          - exp_labels: *of-jobs
            exp_annotations:
              summary: 2 runs of Rota's Jobs are past their finishWithin.
              description: kubectl get rrun,rcycle --all-namespaces shows what is unfinished.
      - eval_time: 35m
        alertname: RotaTicksMissed
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Rota missed a due time.
              description: kubectl get rsched --all-namespaces shows each one's last skip.
      - eval_time: 35m
        alertname: RotaQueueStuck
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: One of Rota's queues does not move.
              description: kubectl get rjob --all-namespaces -o wide shows what each waits for.
      - eval_time: 35m
        alertname: RotaInvalidResource
        exp_alerts:
          - exp_labels: *of-jobs
            exp_annotations:
              summary: 2 of Rota's Jobs are not ready.
              description: kubectl get rota --all-namespaces -o wide shows the causes.

  - name: a node does not answer from the 5th minute
    interval: 1m
    input_series:
      - {series: 'rota_node_unreachable_runs{kind="Job"}', values: 0x4 2x5}
    alert_rule_test:
      - {eval_time: 4m, alertname: RotaNodeUnreachable}
      - eval_time: 8m
        alertname: RotaNodeUnreachable
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: 2 of Rota's runs are on nodes that do not answer.
              description: kubectl get rrun --all-namespaces shows them with the reason NodeUnreachable.

  - name: skipped ticks are told after half an hour without a success
    interval: 1m
    input_series:
      - {series: 'rota_open_problems{namespace="rota",event="Skipped"}', values: 1x40 stale}
    alert_rule_test:
      - eval_time: 35m
        alertname: RotaJobSkipping
        exp_alerts:
          - exp_labels: {severity: warning, namespace: rota}
            exp_annotations:
              summary: 1 of Rota's Jobs and flows skipped a due time, and have not succeeded since.
              description: kubectl get rsched --all-namespaces shows each one's last skip.
      - {eval_time: 20m, alertname: RotaJobSkipping}

  - name: a stuck run is told until the Job succeeds
    interval: 1m
    input_series:
      - {series: 'rota_open_problems{namespace="rota",event="Stuck"}', values: 1x40 stale}
    alert_rule_test:
      - eval_time: 1m
        alertname: RotaRunStuck
        exp_alerts:
          - exp_labels: {severity: warning, namespace: rota}
            exp_annotations:
              summary: 1 of Rota's Jobs and flows have a run that has waited longer than stuckAfter.
              description: kubectl get rrun,rcycle --all-namespaces shows what each waits for.
      - {eval_time: 45m, alertname: RotaRunStuck}

  - name: a deadline at risk is told while the problem is open
    interval: 1m
    input_series:
      - {series: 'rota_open_problems{namespace="rota",event="AtRisk"}', values: 1x40 stale}
    alert_rule_test:
      - eval_time: 1m
        alertname: RotaJobAtRisk
        exp_alerts:
          - exp_labels: {severity: warning, namespace: rota}
            exp_annotations:
              summary: 1 of Rota's Jobs and flows are expected to miss their finishBy or finishWithin.
              description: There may still be time to act. `rota report -A` names the runs.
      - {eval_time: 45m, alertname: RotaJobAtRisk}

  - name: a missed deadline is told until a run is in time
    interval: 1m
    input_series:
      - {series: 'rota_open_problems{namespace="rota",event="Late"}', values: 1x40 stale}
    alert_rule_test:
      - eval_time: 1m
        alertname: RotaJobLate
        exp_alerts:
          - exp_labels: {severity: warning, namespace: rota}
            exp_annotations:
              summary: 1 of Rota's Jobs and flows have missed their finishBy or finishWithin.
              description: Look for unfinished runs, and for paused Jobs and schedules.
      - {eval_time: 45m, alertname: RotaJobLate}
