# A nightly pipeline. It waits for a feed, lists the files that arrived, loads each, adds up their rows, publishes
# only if there are any, and always cleans up. Start it, and then the feed for which it waits:
#   kubectl rota flow run nightly --name tonight
#   kubectl rota flow run ingest
#   kubectl rota flow show tonight
# The workspace needs a default StorageClass that offers ReadWriteMany. On one node, ReadWriteOnce will do.
apiVersion: v1
kind: ConfigMap
metadata:
  name: nightly
data:
  ARRIVED: a.csv b.csv c.csv # empty: there is nothing to load, and publish is skipped
  DAMAGED: "" # one of the files: its item fails. Put it back and Rerun load, or Skip the item
---
apiVersion: rota.dev/v1alpha1
kind: JobFlow
metadata:
  name: nightly
spec:
  configMapName: nightly
  workspace:
    mountPath: /work
    volumeClaimTemplate:
      spec:
        accessModes: [ReadWriteMany]
        resources: {requests: {storage: 5Gi}}
  tasks:
    - name: feed
      waitFor: {flowName: ingest, match: ScheduledDate, timeout: 4h}
      next: [list]
    - name: list
      jobName: nightly-list-files # gives FILES: ["a.csv", "b.csv", "c.csv"]
      next: [load]
    - name: load
      jobName: nightly-load-file # gives ROWS
      forEach: {items: "{FILES}", as: FILE, parallelism: 20}
      retry: {limit: 3, backoff: 0s, exceptExitCodes: [65]}
      timeout: 30m
      next: [total]
    - name: total
      jobName: nightly-add-up # gives TOTAL
      parameters: {COUNTS: "{ROWS}"}
      next: [publish]
    - name: publish
      when: int(values.TOTAL) > 0
      parameters: {TOTAL: "{TOTAL}"}
      template:
        spec:
          containers:
            - name: main
              image: busybox:1.37
              command: [sh, -c, 'echo "Publishing $TOTAL rows from" $(ls /work/loaded)']
  finally:
    - name: cleanup
      jobName: nightly-cleanup
      parameters: {RESULT: "{CycleResult}", FAILED: "{FailedTasks}"}
---
apiVersion: rota.dev/v1alpha1
kind: JobFlow
metadata:
  name: ingest
spec:
  tasks:
    - name: fetch
      template:
        spec:
          containers:
            - name: main
              image: busybox:1.37
              command: [sh, -c, 'echo "The feed for $ROTA_SCHEDULED_DATE is in"']
---
apiVersion: rota.dev/v1alpha1
kind: Job
metadata:
  name: nightly-list-files
spec:
  parameters: [{name: ARRIVED}]
  outputs: [{name: FILES, type: Json}]
  template:
    spec:
      containers:
        - name: main
          image: busybox:1.37
          command:
            - sh
            - -c
            - |
              mkdir -p /work/inbox /work/loaded
              for file in $ARRIVED; do
                seq 10 > "/work/inbox/$file"
                files="${files:+$files, }\"$file\""
              done
              echo "{\"outputs\": {\"FILES\": [$files]}}" > /dev/termination-log
---
apiVersion: rota.dev/v1alpha1
kind: Job
metadata:
  name: nightly-load-file
spec:
  concurrency: {limit: 20}
  parameters: [{name: FILE, required: true}, {name: DAMAGED}]
  outputs: [{name: ROWS, type: Integer}] # because it is declared, ROWS is [] on a night without files
  template:
    spec:
      containers:
        - name: main
          image: busybox:1.37
          command:
            - sh
            - -ec
            - |
              if [ "$FILE" = "$DAMAGED" ]; then
                echo "$FILE is damaged" > /dev/termination-log
                exit 65
              fi
              cp "/work/inbox/$FILE" /work/loaded/
              echo "{\"outputs\": {\"ROWS\": $(wc -l < "/work/inbox/$FILE")}}" > /dev/termination-log
---
apiVersion: rota.dev/v1alpha1
kind: Job
metadata:
  name: nightly-add-up
spec:
  parameters: [{name: COUNTS, required: true}]
  outputs: [{name: TOTAL, type: Integer}]
  template:
    spec:
      containers:
        - name: main
          image: busybox:1.37
          command:
            - sh
            - -c
            - |
              # An array that is too large for a variable arrives as a file.
              if [ -n "$COUNTS_FILE" ]; then cat "$COUNTS_FILE"; else echo "$COUNTS"; fi |
                tr -c '0-9' '\n' |
                awk '{ sum += $1 } END { printf "{\"outputs\": {\"TOTAL\": %d}}", sum }' > /dev/termination-log
---
apiVersion: rota.dev/v1alpha1
kind: Job
metadata:
  name: nightly-cleanup
spec:
  parameters: [{name: RESULT}, {name: FAILED}]
  template:
    spec:
      containers:
        - name: main
          image: busybox:1.37
          command:
            - sh
            - -c
            - |
              echo "The cycle ended $RESULT${FAILED:+, because of $FAILED}"
              # A repair still needs the files.
              if [ "$RESULT" = Succeeded ]; then rm -rf /work/inbox; fi
