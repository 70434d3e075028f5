# Two Jobs share a warehouse that takes two connections. A rebuild needs both, and the urgent report goes first.
apiVersion: rota.dev/v1alpha1
kind: JobPool
metadata: {name: warehouse}
spec: {limit: 2}
---
apiVersion: rota.dev/v1alpha1
kind: Job
metadata: {name: warehouse-report}
spec:
  concurrency: {limit: 5}
  pools: [{name: warehouse}]
  template:
    spec:
      containers: [{name: main, image: "busybox:1.37", command: [echo, Reporting]}]
---
apiVersion: rota.dev/v1alpha1
kind: Job
metadata: {name: warehouse-rebuild}
spec:
  pools: [{name: warehouse, slots: 2}]
  template:
    spec:
      containers: [{name: main, image: "busybox:1.37", command: [echo, Rebuilding]}]
---
apiVersion: rota.dev/v1alpha1
kind: JobRun
metadata: {name: warehouse-rebuild-1}
spec: {jobName: warehouse-rebuild}
---
apiVersion: rota.dev/v1alpha1
kind: JobRun
metadata: {name: warehouse-report-routine}
spec: {jobName: warehouse-report}
---
apiVersion: rota.dev/v1alpha1
kind: JobRun
metadata: {name: warehouse-report-urgent}
spec: {jobName: warehouse-report, priority: 10}
