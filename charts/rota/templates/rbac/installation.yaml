{{- $home := .Release.Namespace }}
{{- if and .Values.rbac.userRoles .Values.rbac.announceNamespace (ne $home "rota-system") -}}
# Tells the CLI which namespace's Service may be sent a user's token. Only an administrator can write a ClusterRole,
# and this one allows nothing but reading itself.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: rota-installation
  labels: {{- include "rota.labels" (list . "rbac") | nindent 4 }}
  annotations:
    rota.dev/namespace: {{ quote $home }}
rules:
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [rota-installation]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: rota-installation
  labels: {{- include "rota.labels" (list . "rbac") | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: rota-installation}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
{{- end }}
