{{- if include "rota.builtInDatabase" . -}}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "rota.metadata" (list . "rota-postgresql" "postgresql") | nindent 2 }}
data:
  # The image's own file trusts localhost, which is where a forwarded port arrives. The socket is open only to
  # someone who may exec into the pod, and who can read the password there anyway.
  pg_hba.conf: |
    local   all         all     trust
    local   replication all     trust
    hostssl all         all all scram-sha-256
    hostssl replication all all scram-sha-256
  {{- (.Files.Glob "files/postgresql/upkeep.*").AsConfig | nindent 2 }}
{{- end }}
