{{- $selector := include "rota.selector" (list . "operator") }}
{{- $receivers := include "rota.receiversSecret" . }}
{{- $annotations := deepCopy (.Values.podAnnotations | default dict) }}
{{- with .Values.receivers }}
{{- $_ := set $annotations "checksum/receivers" (toJson . | sha256sum) }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "rota.metadata" (list . "rota" "operator") | nindent 2 }}
  annotations:
    rota.dev/replica-count: {{ int .Values.replicaCount | quote }}
spec:
  replicas: {{ include "rota.replicas" . }}
  # A replica is ready once it could take over, so an upgrade always has one that can.
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "rota.podLabels" (list . "operator") | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with $annotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: rota
      # The Service's variables would begin with ROTA_, as the settings do.
      enableServiceLinks: false
      {{- include "rota.placement" .Values | nindent 6 }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 8 }}
      {{- end }}
      topologySpreadConstraints:
        {{- with .Values.topologySpreadConstraints }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {{- $selector | nindent 14 }}
        {{- end }}
        {{- end }}
      containers:
        - name: operator
          {{- include "rota.image" .Values.image | nindent 10 }}
          args: [operator]
          env:
            {{- include "rota.environment" . | trim | nindent 12 }}
          ports:
            - {name: https, containerPort: {{ include "rota.containerPort" . }}}
            - {name: http, containerPort: {{ include "rota.plainContainerPort" . }}}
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
            # Reports still arrive until every node has taken the pod out of the Service.
            preStop:
              sleep: {seconds: 2}
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{- toYaml (.Values.resources | default dict) | nindent 12 }}
          securityContext: {{- toYaml (.Values.securityContext | default dict) | nindent 12 }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: rota-tls, mountPath: /etc/rota-tls, readOnly: true}
            - {name: rota-database, mountPath: /etc/rota-database, readOnly: true}
            {{- if include "rota.builtInDatabase" . }}
            - {name: rota-database-ca, mountPath: /etc/rota-database-ca, readOnly: true}
            {{- end }}
            {{- if $receivers }}
            - {name: receivers, mountPath: /etc/rota, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 16Mi}
        - {name: rota-tls, secret: {secretName: rota-tls}}
        - {{ include "rota.databaseVolume" . | nindent 10 | trim }}
        {{- if include "rota.builtInDatabase" . }}
        - {{ include "rota.authorityVolume" (list "rota-postgresql-tls" "rota-database-ca") | nindent 10 | trim }}
        {{- end }}
        {{- with $receivers }}
        - name: receivers
          secret:
            secretName: {{ quote . }}
            items: [{key: receivers.yaml, path: receivers.yaml}]
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
