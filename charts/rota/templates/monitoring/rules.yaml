{{- with .Values.metrics.prometheusRule }}
{{- if include "rota.monitoringKind" (list $ "PrometheusRule" .enabled) -}}
{{- $disabled := .disabled | default list }}
{{- $rules := list }}
{{- $unknown := $disabled }}
{{- if not (and (include "rota.builtInDatabase" $) (dig "backup" "enabled" true $.Values.postgresql)) }}
{{- $disabled = append $disabled "RotaBackupStale" }}
{{- end }}
{{- range list "operator" (ternary "jobs" "totals" (and $.Values.metrics.perJob $.Values.rbac.reviews)) }}
{{- /* Another installation's leader must not stand in for this one's. */}}
{{- $text := $.Files.Get (printf "files/alerts/%s.yaml" .) | replace "absent(rota_leader" (printf "absent(rota_leader{namespace=%q}" $.Release.Namespace) }}
{{- range (first (fromYaml $text).groups).rules }}
{{- $unknown = without $unknown .alert }}
{{- if not (has .alert $disabled) }}
{{- $rules = append $rules . }}
{{- end }}
{{- end }}
{{- end }}
{{- with $unknown }}
{{- fail (printf "metrics.prometheusRule.disabled: there is no alert %s" (first .)) }}
{{- end -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: rota
  namespace: {{ quote $.Release.Namespace }}
  labels: {{- merge dict .labels (include "rota.labels" (list $ "monitoring") | fromYaml) | toYaml | nindent 4 }}
spec:
  groups:
    - name: rota
      rules: {{- toYaml $rules | nindent 8 }}
{{- end }}
{{- end }}
