# Alerts about the operator itself. Load jobs.yaml or totals.yaml beside them.
groups:
  - name: rota-operator
    rules:
      - alert: RotaNoLeader
        expr: absent(rota_leader == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Rota has no leader, so nothing starts.
          description: Read the operator's log. A leader needs the API server, its Lease and PostgreSQL.

      - alert: RotaLaunchesLate
        expr: >-
          histogram_quantile(0.9, sum by (namespace, le) (rate(rota_launch_delay_seconds_bucket[10m]))) > 10
          or max by (namespace) (last_over_time(rota_fire_lag_seconds[3m])) > 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Rota starts pods {{ $value | humanizeDuration }} late.
          description: Look for a slow API server or admission webhook, a slow database, or a throttled operator.

      - alert: RotaLoopFailing
        expr: sum by (namespace, loop) (increase(rota_loop_errors_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Rota's {{ $labels.loop }} loop keeps failing.
          description: The leader's log has the cause, under "A pass failed".

      - alert: RotaNotificationsFailing
        expr: sum by (namespace, receiver) (increase(rota_notifications_total{result!="delivered"}[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Rota cannot deliver to {{ or $labels.receiver "a receiver that is not defined" }}.
          description: The leader's log has the cause. Deliveries are tried for 24 hours.

      - alert: RotaReceiversFileInvalid
        expr: max by (namespace) (rota_receivers_file_invalid) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: Rota's receivers file is invalid. The earlier receivers still work, but a new replica cannot start.
          description: The operator's log names the mistake, under "The receivers file is invalid".

      - alert: RotaNodeLost
        expr: sum by (namespace) (increase(rota_disrupted_attempts_total{reason="NodeLost"}[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: An attempt was lost with its node.
          description: If the node is only cut off, the pod may still be working beside the run that took its slot.

      - alert: RotaLeaseNotRenewed
        expr: max by (namespace) (rota_lease_renewal_age_seconds) > 60
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Rota's leader cannot renew its Lease, and no standby has taken over.
          description: The API server is probably away for every replica, so no pod can be created.

      - alert: RotaWorkSetAside
        expr: max by (namespace) (rota_set_aside_items) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Rota keeps failing on some objects, and has set them aside.
          description: The leader's log names each one and the cause, under "Set an item aside".

      - alert: RotaLogsWaiting
        expr: max by (namespace) (rota_log_wait_seconds) > 120
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: The log of a finished pod has not been stored for {{ $value | humanizeDuration }}.
          description: Check that the API server can reach the kubelets. Rota gives up on a log after 10 minutes.

      - alert: RotaInstallationMistake
        expr: max by (namespace, mistake) (rota_installation_mistake) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Rota's installation has the mistake {{ $labels.mistake }}.
          description: Run rota doctor, which gives the cause and the fix.

      - alert: RotaDatabaseLarge
        expr: >-
          max by (namespace) (last_over_time(rota_database_bytes[3m]))
          > 1.25 * (
            max by (namespace) (last_over_time(rota_storage_limit_bytes{data="logs"}[3m]))
            + max by (namespace) (last_over_time(rota_storage_limit_bytes{data="runs"}[3m]))
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Rota's database takes {{ $value | humanize1024 }}B, which is well above its limits for logs and runs.
          description: A full volume stops every Job. Grow the volume, or lower maxLogStorage.

      - alert: RotaBackupStale
        expr: time() - max by (namespace) (last_over_time(rota_last_backup_timestamp_seconds[3m])) > 26 * 3600
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Rota's database has had no backup for over a day.
          description: Read the log of the Deployment rota-backup.

      - alert: RotaNamespaceFull
        expr: max by (namespace) (rota_objects_past_share) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Some objects are past their namespace's share of Rota's memory, and wait.
          description: They show the reason NamespaceFull. Delete objects there, or raise maxCachePerNamespace.
