# A month-end load of ten tasks. Start a cycle with january.yaml, and watch it:
#   kubectl get rcycle --watch
# It stops before its last task, until someone signs it off:
#   kubectl rota flow release january close-period
# To practise repairs, break it in the ConfigMap below.
apiVersion: v1
kind: ConfigMap
metadata:
  name: month-end-load
data:
  DELIVERED: "yes" # anything else: the check of load-sales says "not yet"
  EUR_RATE: "4.31" # empty: fetch-rates fails. Put it back, and Rerun
  LOCKED_BATCH: "0" # 1 to 4: post-ledger fails at that batch. Put it back, and Resume
  AUDIT_SERVICE: up # anything else: audit fails. Skip it, with the output VERDICT
  SECONDS_PER_BATCH: "0" # more leaves time to evict the pod of post-ledger
---
apiVersion: rota.dev/v1alpha1
kind: JobFlow
metadata:
  name: month-end-load
spec:
  description: Loads the month's sales and purchases, posts them to the ledger, and closes the period.
  timeZone: Europe/Warsaw
  afterFailure: Hold
  configMapName: month-end-load
  directories: {INBOX: /data/inbox, REPORTS: /data/reports}
  parameters:
    - {name: DAY, type: Date, default: "{ScheduledDate}"}
  tasks:
    - name: open-period
      jobName: load-step
      next: [fetch-rates, load-sales, load-purchases]
      parameters: {PERIOD: "{DAY}#{Cycle}", WORK: "Opening {PERIOD} on {Executor}"}
      propagate: [PERIOD]
    - name: fetch-rates
      jobName: load-rates
      next: [convert]
    - name: load-sales
      jobName: load-file
      next: [convert]
      parameters: {FILE: "sales_{DAY}.dat;INBOX", OUTPUT: SALES}
      check: {jobName: load-delivered, interval: 2s, timeout: 2h}
    - name: load-purchases
      jobName: load-file
      next: [convert]
      parameters: {FILE: "purchases_{DAY}.dat;INBOX", OUTPUT: PURCHASES}
    - name: convert
      jobName: load-step
      next: [post-ledger, audit]
      parameters: {WORK: "Converting {SALES} sales and {PURCHASES} purchases at {RATE}"}
    - name: post-ledger
      jobName: load-ledger
      next: [report]
      resumable: true
    - name: audit
      jobName: load-audit
      next: [report]
    - name: report
      jobName: load-step
      next: [archive, close-period]
      parameters: {FILE: "close_{DAY}.pdf;REPORTS", WORK: "Writing {FILE}, audit {VERDICT}"}
      propagate: [FILE]
    - name: archive
      jobName: load-step
      parameters: {WORK: "Archiving {FILE}"}
      onFailed: Warning
    - name: close-period
      jobName: load-step
      parameters: {WORK: "Closing {PERIOD}"}
      manual: true
---
apiVersion: rota.dev/v1alpha1
kind: JobSchedule
metadata:
  name: month-end-load
spec:
  flowName: month-end-load
  recurrence: {daysOfMonth: [-1], hours: [22]}
  timeZone: Europe/Warsaw
---
apiVersion: rota.dev/v1alpha1
kind: Job
metadata:
  name: load-step
spec:
  parameters: [{name: WORK, required: true}]
  history: {keepSucceeded: 10}
  template:
    spec:
      containers:
        - name: main
          image: busybox:1.37
          command: [sh, -c, 'echo "$WORK"']
---
apiVersion: rota.dev/v1alpha1
kind: Job
metadata:
  name: load-rates
spec:
  parameters: [{name: EUR_RATE}]
  template:
    spec:
      containers:
        - name: main
          image: busybox:1.37
          command:
            - sh
            - -c
            - |
              [ -n "$EUR_RATE" ] || { echo "no rate for EUR" > /dev/termination-log; exit 1; }
              echo "{\"outputs\": {\"RATE\": \"$EUR_RATE\"}}" > /dev/termination-log
---
apiVersion: rota.dev/v1alpha1
kind: Job
metadata:
  name: load-delivered
spec:
  parameters: [{name: FILE}, {name: DELIVERED}]
  template:
    spec:
      containers:
        - name: main
          image: busybox:1.37
          command:
            - sh
            - -c
            - '[ "$DELIVERED" = yes ] || { echo "$FILE is not there" > /dev/termination-log; exit 1; }'
---
apiVersion: rota.dev/v1alpha1
kind: Job
metadata:
  name: load-file
spec:
  parameters: [{name: FILE, required: true}, {name: OUTPUT, required: true}]
  concurrency: {limit: 2}
  template:
    spec:
      containers:
        - name: main
          image: busybox:1.37
          command:
            - sh
            - -c
            - |
              echo "Loading $FILE"
              echo "{\"outputs\": {\"$OUTPUT\": ${#FILE}00}}" > /dev/termination-log
---
apiVersion: rota.dev/v1alpha1
kind: Job
metadata:
  name: load-ledger
spec:
  parameters: [{name: LOCKED_BATCH, type: Integer}, {name: SECONDS_PER_BATCH, type: Integer}]
  template:
    spec:
      containers:
        - name: main
          image: busybox:1.37
          command:
            - sh
            - -c
            - |
              trap 'exit 1' TERM
              for batch in $(seq $((${ROTA_CHECKPOINT:-0} + 1)) 4); do
                [ $batch != $LOCKED_BATCH ] || { echo "batch $batch is locked" > /dev/termination-log; exit 1; }
                echo "Posted batch $batch"
                wget -q -O- -Y off --header "Authorization: Bearer $(cat /var/run/rota/token)" \
                  --post-data "{\"checkpoint\": \"$batch\", \"progress\": $((batch * 250))}" "$ROTA_REPORT_URL"
                sleep $SECONDS_PER_BATCH & wait
              done
---
apiVersion: rota.dev/v1alpha1
kind: Job
metadata:
  name: load-audit
spec:
  parameters: [{name: AUDIT_SERVICE}]
  template:
    spec:
      containers:
        - name: main
          image: busybox:1.37
          command:
            - sh
            - -c
            - |
              [ "$AUDIT_SERVICE" = up ] || { echo "the audit service is down" > /dev/termination-log; exit 1; }
              echo '{"outputs": {"VERDICT": "passed"}}' > /dev/termination-log
