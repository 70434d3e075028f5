# A team's own way to be told of failures, which needs nothing from an administrator.
#
#   kubectl create secret generic page-us --from-literal=urls='slack://TokenA/TokenB/TokenC/#billing'
#   rota notify test fragile
apiVersion: rota.dev/v1alpha1
kind: Job
metadata: {name: page-us}
spec:
  parameters: [{name: NOTIFICATION, required: true}]
  retry: {limit: 5}
  concurrency: {limit: 4}
  template:
    spec:
      automountServiceAccountToken: false
      containers:
        - name: send
          image: rota:dev    # The image with which Rota is installed.
          args: [notify, send]
          env:
            - name: APPRISE_URLS
              valueFrom: {secretKeyRef: {name: page-us, key: urls}}
---
apiVersion: rota.dev/v1alpha1
kind: Job
metadata: {name: fragile}
spec:
  notify: [{jobName: page-us}]
  template:
    spec:
      containers: [{name: main, image: "busybox:1.37", command: ["false"]}]
