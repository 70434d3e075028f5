{{- with .Values.metrics.serviceMonitor }}
{{- if include "rota.monitoringKind" (list $ "ServiceMonitor" .enabled) -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: rota
  namespace: {{ quote $.Release.Namespace }}
  labels: {{- merge dict .labels (include "rota.labels" (list $ "monitoring") | fromYaml) | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "rota.selector" (list $ "operator") | nindent 6 }}
  endpoints:
    - port: https
      scheme: https
      tlsConfig:
        serverName: rota.{{ $.Release.Namespace }}.svc
        ca: {configMap: {name: rota-ca, key: ca.crt}}
      {{- if $.Values.rbac.reviews }}
      # Without a token that may get /metrics, Rota serves only totals.
      bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
      {{- end }}
      interval: {{ .interval }}
      # A Job's series keep the Job's namespace, not the operator's.
      honorLabels: true
{{- end }}
{{- end }}
