{{/* Not empty if cert-manager issues the certificates. */}}
{{- define "rota.usesCertManager" -}}
{{ if (.Values.tls).issuerRef }}true{{ end }}
{{- end }}

{{- define "rota.secretRules" -}}
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [rota-ca, rota-tls, rota-postgresql-tls]
  verbs: [get, update]
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [rota-ca]
  verbs: [get, update]
{{- end }}

{{/* Takes (list HOOKS WEIGHT). Helm deletes what a hook has used, so the hook's rights last only while it runs. */}}
{{- define "rota.hookAnnotations" -}}
helm.sh/hook: {{ first . }}
helm.sh/hook-weight: {{ last . | quote }}
helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}

{{/* The pod template of a `rota setup` step. Takes a dict of root, account and args, and optionally mounts and volumes. */}}
{{- define "rota.setupPod" -}}
{{- $values := .root.Values -}}
metadata:
  labels: {{- merge (include "rota.podLabels" (list .root "setup") | fromYaml) $values.podLabels | toYaml | nindent 4 }}
  # A mesh's sidecar would keep the Job from ending.
  annotations: {sidecar.istio.io/inject: "false", linkerd.io/inject: disabled}
spec:
  restartPolicy: Never
  serviceAccountName: {{ .account }}
  enableServiceLinks: false
  {{- include "rota.placement" (omit $values "affinity") | nindent 2 }}
  {{- with $values.imagePullSecrets }}
  imagePullSecrets: {{- toYaml . | nindent 4 }}
  {{- end }}
  containers:
    - name: setup
      {{- include "rota.image" $values.image | nindent 6 }}
      args: {{ toJson (prepend .args "setup") }}
      env: {{ toJson (.env | default list) }}
      terminationMessagePolicy: FallbackToLogsOnError
      resources:
        requests: {cpu: 50m, memory: 128Mi}
        limits: {cpu: "1", memory: 256Mi}
      securityContext: {{- toYaml ($values.securityContext | default dict) | nindent 8 }}
      volumeMounts: {{ toJson (.mounts | default list) }}
  volumes: {{ toJson (.volumes | default list) }}
{{- end }}

{{/* A hook's Job. Takes what rota.setupPod does, and name and hooks. */}}
{{- define "rota.hookJob" }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "rota.metadata" (list .root .name "setup") | nindent 2 }}
  annotations:
    {{- include "rota.hookAnnotations" (list .hooks 0) | nindent 4 }}
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 1
  # Plain manifests have no Helm to delete it, and could not be applied again while it exists.
  ttlSecondsAfterFinished: 600
  template: {{- include "rota.setupPod" (set . "account" "rota-setup") | nindent 4 }}
{{- end }}
