{{- define "rota.viewerTokenRules" -}}
- apiGroups: [""]
  resources: [serviceaccounts/token]
  resourceNames: [rota-viewer]
  verbs: [create]
{{- end }}

{{- define "rota.authorityRules" -}}
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [rota-ca]
  verbs: [get]
{{- end }}

{{- $home := .Release.Namespace }}
{{- $borrowers := .Values.rbac.viewerTokenSubjects | default list }}
{{- $viewer := dict "kind" "ServiceAccount" "name" "rota-viewer" "namespace" $home }}
{{- $callers := concat (list $viewer) (.Values.rbac.proxySubjects | default list) $borrowers }}
{{- $everyone := dict "apiGroup" "rbac.authorization.k8s.io" "kind" "Group" "name" "system:authenticated" }}
{{- if dig "proxyForEveryone" true .Values.rbac }}
{{- $callers = append $callers $everyone }}
{{- end }}
{{- range .Values.rbac.namespaceViewers }}
{{- $callers = concat $callers . }}
{{- end -}}
# A kubeconfig with only a certificate has no token to show Rota, so the CLI asks for one of this account.
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "rota.metadata" (list . "rota-viewer" "rbac") | nindent 2 }}
automountServiceAccountToken: false
{{- include "rota.grantWhereServed" (dict "root" . "account" "rota-viewer" "role" "viewer" "rules" (include "rota.viewRules" .)) }}
{{- include "rota.grant" (dict "root" . "name" "rota-viewer-token" "namespace" $home "subjects" $borrowers "rules" (include "rota.viewerTokenRules" .)) }}
{{- include "rota.grant" (dict "root" . "name" "rota-proxy" "namespace" $home "subjects" (uniq $callers) "rules" (include "rota.proxyRules" .)) }}
{{- include "rota.grant" (dict "root" . "name" "rota-ca" "namespace" $home "subjects" (list $everyone) "rules" (include "rota.authorityRules" .)) }}
{{- range $namespace, $subjects := .Values.rbac.namespaceViewers }}
{{- if eq $namespace $home }}
{{- fail "rbac.namespaceViewers cannot name Rota's own namespace, whose rota-viewer reads every namespace" }}
{{- end }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: rota-viewer
  namespace: {{ quote $namespace }}
  labels: {{- include "rota.labels" (list $ "rbac") | nindent 4 }}
automountServiceAccountToken: false
{{- $account := list (dict "kind" "ServiceAccount" "name" "rota-viewer" "namespace" $namespace) }}
{{- include "rota.grant" (dict "root" $ "name" "rota-viewer" "namespace" $namespace "subjects" $account "rules" (include "rota.viewRules" $)) }}
{{- include "rota.grant" (dict "root" $ "name" "rota-viewer-token" "namespace" $namespace "subjects" $subjects "rules" (include "rota.viewerTokenRules" $)) }}
{{- end }}
