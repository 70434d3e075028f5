{{- if (.Values.gateway).enabled -}}
{{- $gateway := .Values.gateway }}
{{- $oidc := $gateway.oidc }}
{{- if not .Values.admissionPolicy.enabled }}
{{- fail "the gateway needs admissionPolicy.enabled, because its right to pause Jobs would otherwise let it edit them" }}
{{- else if and $gateway.keys $gateway.existingKeysSecret }}
{{- fail "give gateway.keys or gateway.existingKeysSecret, not both" }}
{{- else if and $oidc.issuer (not (and $gateway.url $oidc.clientId $oidc.existingSecret)) }}
{{- fail "signing in also needs gateway.url, gateway.oidc.clientId and gateway.oidc.existingSecret" }}
{{- end }}
{{- $keys := ternary "rota-gateway-keys" $gateway.existingKeysSecret (not (empty $gateway.keys)) }}
{{- $selector := include "rota.selector" (list . "gateway") }}
{{- $settings := dict
  "ROTA_LISTEN" ":8280"
  "ROTA_METRICS_LISTEN" ":8281"
  "ROTA_SERVER" (include "rota.tlsUrl" .)
  "ROTA_CA_FILE" "/etc/rota/ca/ca.crt"
  "ROTA_WATCH_NAMESPACES" (join "," .Values.watchNamespaces)
  "ROTA_KEYS_FILE" (ternary "" "/etc/rota/keys/keys.yaml" (empty $keys))
  "ROTA_LOG_LEVEL" .Values.logLevel
  "ROTA_LOG_FORMAT" .Values.logFormat }}
{{- if $oidc.issuer }}
{{- $_ := merge $settings (dict
  "ROTA_GATEWAY_URL" $gateway.url
  "ROTA_SESSION_DURATION" $gateway.sessionDuration
  "ROTA_OIDC_ISSUER" $oidc.issuer
  "ROTA_OIDC_CLIENT_ID" $oidc.clientId
  "ROTA_OIDC_CA_FILE" (ternary "" "/etc/rota/provider/ca.crt" (empty $oidc.caConfigMap))
  "ROTA_OIDC_SCOPES" (join " " $oidc.scopes)
  "ROTA_OIDC_USERNAME_CLAIM" $oidc.usernameClaim
  "ROTA_OIDC_USERNAME_PREFIX" $oidc.usernamePrefix
  "ROTA_OIDC_GROUPS_CLAIM" $oidc.groupsClaim
  "ROTA_OIDC_GROUPS_PREFIX" $oidc.groupsPrefix) }}
{{- end }}
{{- range $gateway.extraEnv }}
{{- $_ := unset $settings .name }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "rota.metadata" (list . "rota-gateway" "gateway") | nindent 2 }}
spec:
  replicas: {{ int $gateway.replicaCount }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "rota.podLabels" (list . "gateway") | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: rota-gateway
      enableServiceLinks: false
      {{- include "rota.placement" (omit .Values "affinity") | nindent 6 }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 8 }}
      {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- $selector | nindent 14 }}
      containers:
        - name: gateway
          {{- include "rota.image" .Values.image | nindent 10 }}
          args: [gateway]
          env:
            {{- range $name, $value := $settings }}
            {{- with $value }}
            - {name: {{ $name }}, value: {{ quote . }}}
            {{- end }}
            {{- end }}
            {{- if $oidc.issuer }}
            - name: ROTA_SESSION_KEY
              valueFrom:
                secretKeyRef: {name: {{ quote $oidc.existingSecret }}, key: sessionKey}
            - name: ROTA_OIDC_CLIENT_SECRET
              valueFrom:
                secretKeyRef: {name: {{ quote $oidc.existingSecret }}, key: clientSecret, optional: true}
            {{- end }}
            {{- with $gateway.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: http, containerPort: 8280}
            - {name: metrics, containerPort: 8281}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 180
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
          lifecycle:
            # Requests still arrive until every node has taken the pod out of the Service.
            preStop:
              sleep: {seconds: 2}
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{- toYaml ($gateway.resources | default dict) | nindent 12 }}
          securityContext: {{- toYaml (.Values.securityContext | default dict) | nindent 12 }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: ca, mountPath: /etc/rota/ca, readOnly: true}
            {{- if $keys }}
            - {name: keys, mountPath: /etc/rota/keys, readOnly: true}
            {{- end }}
            {{- if $oidc.caConfigMap }}
            - {name: provider, mountPath: /etc/rota/provider, readOnly: true}
            {{- end }}
      volumes:
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 16Mi}
        - {{ include "rota.authorityVolume" (list "rota-tls" "ca") | nindent 10 | trim }}
        {{- with $keys }}
        - {name: keys, secret: {secretName: {{ quote . }}}}
        {{- end }}
        {{- with $oidc.caConfigMap }}
        - {name: provider, configMap: {name: {{ quote . }}}}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata: {{- include "rota.metadata" (list . "rota-gateway" "gateway") | nindent 2 }}
spec:
  selector: {{- $selector | nindent 4 }}
  ports:
    - {name: http, port: 80, targetPort: http}
    - {name: metrics, port: 8281, targetPort: metrics}
{{- if .Values.podDisruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "rota.metadata" (list . "rota-gateway" "gateway") | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- $selector | nindent 6 }}
{{- end }}
{{- with $gateway.keys }}
---
apiVersion: v1
kind: Secret
metadata: {{- include "rota.metadata" (list $ "rota-gateway-keys" "gateway") | nindent 2 }}
data:
  keys.yaml: {{ toYaml . | b64enc }}
{{- end }}
{{- if include "rota.monitoringKind" (list . "ServiceMonitor" .Values.metrics.serviceMonitor.enabled) }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: rota-gateway
  namespace: {{ quote .Release.Namespace }}
  labels: {{- merge (include "rota.labels" (list . "gateway") | fromYaml) .Values.metrics.serviceMonitor.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  endpoints:
    - {port: metrics, interval: {{ .Values.metrics.serviceMonitor.interval }}}
{{- end }}
{{- end }}
