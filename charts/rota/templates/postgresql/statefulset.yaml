{{- if include "rota.builtInDatabase" . -}}
{{- $postgresql := .Values.postgresql -}}
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "rota.metadata" (list . "rota-postgresql" "postgresql") | nindent 2 }}
spec:
  serviceName: rota-postgresql
  replicas: 1
  # With the default, a pod that cannot start is never replaced by a corrected one.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "rota.selector" (list . "postgresql") | nindent 6 }}
  template:
    metadata:
      labels: {{- include "rota.podLabels" (list . "postgresql") | nindent 8 }}
      annotations:
        {{- $default := dict "kubectl.kubernetes.io/default-container" "postgresql" }}
        {{- merge $default $postgresql.podAnnotations | toYaml | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      {{- include "rota.placement" $postgresql | nindent 6 }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: postgresql
          {{- include "rota.image" $postgresql.image | nindent 10 }}
          args:
            - postgres
            - --hba_file=/etc/rota/pg_hba.conf
            - --ssl=on
            - --ssl_cert_file=/etc/rota-tls/tls.crt
            - --ssl_key_file=/etc/rota-tls/tls.key
            {{- range $name, $value := $postgresql.parameters }}
            - {{ printf "--%s=%s" $name (include "rota.text" $value) | quote }}
            {{- end }}
          env:
            # initdb wants a directory of its own, and a volume's root may hold lost+found.
            - {name: PGDATA, value: /var/lib/postgresql/data/pgdata}
            - {name: POSTGRES_DB, value: rota}
            - {name: POSTGRES_USER, value: rota}
            - name: POSTGRES_PASSWORD
              valueFrom: {{- include "rota.password" . | nindent 16 }}
          ports:
            - {name: postgresql, containerPort: 5432}
          # Over TCP, since the server that initialises the volume listens on the socket.
          # No liveness probe: it would cut a long recovery short, again and again.
          readinessProbe:
            exec:
              command: [pg_isready, --quiet, --host=127.0.0.1, --username=rota]
            periodSeconds: 3
            timeoutSeconds: 5
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{- toYaml ($postgresql.resources | default dict) | nindent 12 }}
          securityContext: {{- toYaml (.Values.securityContext | default dict) | nindent 12 }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/postgresql/data}
            - {name: socket, mountPath: /var/run/postgresql}
            - {name: tmp, mountPath: /tmp}
            - {name: authentication, mountPath: /etc/rota, readOnly: true}
            - {name: tls, mountPath: /etc/rota-tls, readOnly: true}
        - name: upkeep
          {{- include "rota.image" $postgresql.image | nindent 10 }}
          command: [sh, /etc/rota/upkeep.sh]
          readinessProbe:
            exec:
              command: [test, -e, /tmp/ready]
            periodSeconds: 2
            timeoutSeconds: 5
          resources:
            requests: {cpu: 10m, memory: 16Mi}
            limits: {memory: 64Mi}
          securityContext: {{- toYaml (.Values.securityContext | default dict) | nindent 12 }}
          volumeMounts:
            - {name: socket, mountPath: /var/run/postgresql}
            - {name: tmp, mountPath: /tmp}
            - {name: authentication, mountPath: /etc/rota, readOnly: true}
            - {name: tls, mountPath: /etc/rota-tls, readOnly: true}
            - {name: login, mountPath: /etc/rota-login, readOnly: true}
      volumes:
        # PostgreSQL refuses a key that anyone but its owner and its group may read.
        - {name: tls, secret: {secretName: rota-postgresql-tls, defaultMode: 0640}}
        - {name: login, secret: {secretName: rota-postgresql-operator}}
        - {name: socket, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        - {name: authentication, configMap: {name: rota-postgresql}}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $postgresql.persistence.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ quote $postgresql.persistence.size }}
{{- end }}
