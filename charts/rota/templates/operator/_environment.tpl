{{/* A variable in extraEnv replaces the chart's own, since server-side apply refuses a name given twice. */}}
{{- define "rota.environment" -}}
{{- $replaced := dict }}
{{- range .Values.extraEnv }}
{{- $_ := set $replaced .name true }}
{{- end }}
{{- $variables := list }}
{{- range include "rota.ownEnvironment" . | fromYamlArray }}
{{- if not (hasKey $replaced .name) }}
{{- $variables = append $variables . }}
{{- end }}
{{- end }}
{{- concat $variables (.Values.extraEnv | default list) | toYaml }}
{{- end }}

{{- define "rota.ownEnvironment" -}}
- {name: ROTA_LISTEN, value: ":{{ include "rota.containerPort" . }}"}
- {name: ROTA_PLAIN_LISTEN, value: ":{{ include "rota.plainContainerPort" . }}"}
- {name: ROTA_TLS_DIRECTORY, value: /etc/rota-tls}
- {name: ROTA_TLS_URL, value: "{{ include "rota.tlsUrl" . }}"}
- {name: ROTA_DATABASE_URL, value: "file:/etc/rota-database/uri"}
- {name: ROTA_REPORT_URL, value: "{{ include "rota.url" . }}/api/v1/report"}
{{- $settings := dict
  "ROTA_WATCH_NAMESPACES" (join "," .Values.watchNamespaces)
  "ROTA_MAX_RUNNING" .Values.maxRunning
  "ROTA_ADMISSION_POLICY" .Values.admissionPolicy.enabled
  "ROTA_ADMISSION_EXEMPTIONS" (not (empty .Values.admissionPolicy.exemptUsers))
  "ROTA_LEASE_DURATION" .Values.leaseDuration
  "ROTA_POD_LINGER" .Values.podLinger
  "ROTA_MAX_FINISHED_PODS" .Values.maxFinishedPods
  "ROTA_MAX_LOG_STORAGE" (.Values.maxLogStorage | default (include "rota.shareOfVolume" (list . 50)))
  "ROTA_MAX_RUN_STORAGE" (.Values.maxRunStorage | default (include "rota.shareOfVolume" (list . 15)))
  "ROTA_MAX_CACHE_PER_NAMESPACE" .Values.maxCachePerNamespace
  "ROTA_MAX_HELD_PODS" (.Values.prestart).maxHeldPods
  "ROTA_GATE_IMAGE" ((.Values.prestart).gateImage | default (include "rota.image" .Values.image | fromYaml).image)
  "ROTA_PER_JOB_METRICS" .Values.metrics.perJob
  "ROTA_METRICS_OBJECTS_PER_NAMESPACE" .Values.metrics.objectsPerNamespace
  "ROTA_LOG_LEVEL" .Values.logLevel
  "ROTA_LOG_FORMAT" .Values.logFormat }}
{{- range $name, $value := $settings }}
{{- if not (has (toJson $value) (list "null" "\"\"")) }}
- {name: {{ $name }}, value: {{ include "rota.text" $value | quote }}}
{{- end }}
{{- end }}
{{- if and (.Values.gateway).enabled ((.Values.gateway).oidc).issuer }}
- {name: ROTA_GATEWAY_URL, value: {{ quote .Values.gateway.url }}}
{{- end }}
{{- if include "rota.receiversSecret" . }}
- {name: ROTA_RECEIVERS_FILE, value: /etc/rota/receivers.yaml}
{{- end }}
{{- if include "rota.builtInDatabase" . }}
- {name: PGSSLMODE, value: verify-full}
- {name: PGSSLROOTCERT, value: /etc/rota-database-ca/ca.crt}
{{- if include "rota.backsUp" . }}
- {name: ROTA_DUMP_BEFORE_UPGRADE, value: "true"}
{{- end }}
{{- end }}
{{- end }}

{{/*
Takes (list $ PERCENT), and gives that much of the built-in database's volume. A claim that has been grown by hand
counts with its present size.
*/}}
{{- define "rota.shareOfVolume" -}}
{{- $ := first . }}
{{- if include "rota.builtInDatabase" $ }}
{{- $claim := lookup "v1" "PersistentVolumeClaim" $.Release.Namespace "data-rota-postgresql-0" }}
{{- $size := dig "spec" "resources" "requests" "storage" $.Values.postgresql.persistence.size $claim }}
{{- $number := regexFind "^[0-9.]+" $size }}
{{- printf "%.3f" (divf (mulf $number (last .)) 100) | trimSuffix "00" | trimSuffix ".0" }}{{ trimPrefix $number $size }}
{{- end }}
{{- end }}
