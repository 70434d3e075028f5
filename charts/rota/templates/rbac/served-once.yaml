{{/*
Refuses to give this release a namespace that another release serves. Only new grants are checked, so that a binding
which a namespace's own administrator makes cannot hold up an upgrade. A release without the right to create cluster
roles cannot list them either, and the operator's own check covers that case, and that of tools without lookups.
*/}}
{{- $own := printf "rota:%s:operator" .Release.Namespace }}
{{- $rbac := "rbac.authorization.k8s.io/v1" }}
{{- range .Values.watchNamespaces | default (list "") }}
{{- if not (lookup $rbac (ternary "ClusterRoleBinding" "RoleBinding" (empty .)) . $own) }}
{{- $bindings := (lookup $rbac "RoleBinding" . "").items | default list }}
{{- if or (empty .) $.Values.rbac.reviews }}
{{- $bindings = concat $bindings ((lookup $rbac "ClusterRoleBinding" "" "").items | default list) }}
{{- end }}
{{- range $bindings }}
{{- if and (regexMatch "^rota:[-a-z0-9]+:operator$" .metadata.name) (ne .metadata.name $own) }}
{{- $where := .metadata.namespace | default "every namespace" }}
{{- fail (printf "another release of Rota already serves %s, by the binding %s; give the two separate watchNamespaces" $where .metadata.name) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
