{{/* Without a cluster, as in `helm template`, a lookup is empty. That output is applied as it is, hooks included. */}}
{{- if lookup "v1" "ServiceAccount" .Release.Namespace "" }}
apiVersion: v1
kind: Pod
metadata:
  {{- include "rota.metadata" (list . "rota-test" "test") | nindent 2 }}
  annotations:
    helm.sh/hook: test
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  enableServiceLinks: false
  {{- include "rota.placement" (omit .Values "affinity") | nindent 2 }}
  {{- with .Values.imagePullSecrets }}
  imagePullSecrets: {{- toYaml . | nindent 4 }}
  {{- end }}
  containers:
    - name: test
      {{- include "rota.image" .Values.image | nindent 6 }}
      command:
        - python
        - -c
        - |
          import json, sys, time, urllib.request

          # The Service picks a replica at random, so ask until the leader answers.
          for _ in range(120):
              try:
                  state = json.load(urllib.request.urlopen("{{ include "rota.url" . }}/api/v1/scheduler", timeout=10))
              except OSError as error:
                  state = {"error": str(error)}
              if state.get("leading") and state["slots"] and state["triggerPolls"]:
                  print(state["identity"], "leads, reaches its database and polls its triggers")
                  sys.exit(0)
              time.sleep(0.5)
          sys.exit(f"No working leader answered. The last answer: {state}")
      resources:
        requests: {cpu: 10m, memory: 32Mi}
        limits: {cpu: 500m, memory: 64Mi}
      securityContext: {{- toYaml (.Values.securityContext | default dict) | nindent 8 }}
{{- end }}
