{{- if include "rota.builtInDatabase" . -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "rota.metadata" (list . "rota-postgresql" "postgresql") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "rota.selector" (list . "postgresql") | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: 5432}]
      from:
        {{- range list "operator" "backup" }}
        - podSelector:
            matchLabels: {{- include "rota.selector" (list $ .) | nindent 14 }}
        {{- end }}
{{- end }}
