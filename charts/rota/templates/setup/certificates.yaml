{{- $home := .Release.Namespace -}}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "rota.metadata" (list . "rota-certificates" "setup") | nindent 2 }}
{{- $subjects := list (dict "kind" "ServiceAccount" "name" "rota-certificates" "namespace" $home) }}
{{- include "rota.grant" (dict "root" . "name" "rota-certificates" "namespace" $home "subjects" $subjects "rules" (include "rota.secretRules" .)) }}
---
apiVersion: batch/v1
kind: CronJob
metadata: {{- include "rota.metadata" (list . "rota-certificates" "setup") | nindent 2 }}
spec:
  schedule: "41 4 * * *"
  concurrencyPolicy: Replace
  successfulJobsHistoryLimit: 1
  jobTemplate:
    spec:
      template:
        {{- $args := list "certificates" (ternary "--renew" "--no-renew" (empty (include "rota.usesCertManager" .))) }}
        {{- include "rota.setupPod" (dict "root" . "account" "rota-certificates" "args" $args) | nindent 8 }}
{{- if include "rota.usesCertManager" . }}
{{- range compact (list "rota" (and (include "rota.builtInDatabase" .) "rota-postgresql")) }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "rota.metadata" (list $ (print . "-tls") "setup") | nindent 2 }}
spec:
  secretName: {{ . }}-tls
  issuerRef: {{ toJson $.Values.tls.issuerRef }}
  dnsNames: [{{ . }}, {{ . }}.{{ $home }}, {{ . }}.{{ $home }}.svc, {{ . }}.{{ $home }}.svc.cluster.local]
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
{{- end }}
{{- end }}
