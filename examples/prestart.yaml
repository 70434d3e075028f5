# Each tick's pod is created ten seconds early and held, so its process starts on the second.
apiVersion: rota.dev/v1alpha1
kind: Job
metadata:
  name: on-the-second
spec:
  template:
    spec:
      containers:
        - name: main
          image: busybox:1.37
          command: [sh, -c, 'echo "Due at $ROTA_SCHEDULED_TIME, started at $(date -u +%FT%TZ)"']
---
apiVersion: rota.dev/v1alpha1
kind: JobSchedule
metadata:
  name: on-the-second
spec:
  jobName: on-the-second
  every: 15s
  prestart: 10s
