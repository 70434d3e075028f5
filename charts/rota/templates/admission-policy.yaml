{{- if .Values.admissionPolicy.enabled -}}
{{- $name := printf "requested-by.%s.rota.dev" .Release.Namespace -}}
{{- $exempt := prepend (.Values.admissionPolicy.exemptUsers | default list) (printf "system:serviceaccount:%s:rota" .Release.Namespace) -}}
{{- if (.Values.gateway).enabled }}
{{- $exempt = append $exempt (printf "system:serviceaccount:%s:rota-gateway" .Release.Namespace) }}
{{- end -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "rota.labels" (list . "admission") | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [rota.dev]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [jobruns, jobflowruns]
  matchConditions:
    - name: not-exempt
      expression: {{ printf "!(request.userInfo.username in %s)" (toJson $exempt) | quote }}
  variables:
    - name: caller
      expression: request.userInfo.username
    - name: actions
      expression: "has(dyn(object.spec).actions) ? dyn(object.spec).actions : []"
    - name: oldActions
      expression: "oldObject != null && has(dyn(oldObject.spec).actions) ? dyn(oldObject.spec).actions : []"
    - name: stop
      expression: dyn(object.spec).?stop.orValue('')
    - name: oldStop
      expression: "oldObject == null ? dyn('') : dyn(oldObject.spec).?stop.orValue('')"
    - name: stoppers
      expression: dyn(object.spec).?stopRequestedBy.orValue({})
    - name: oldStoppers
      expression: "oldObject == null ? dyn({}) : dyn(oldObject.spec).?stopRequestedBy.orValue({})"
  validations:
    # The CRDs keep it from changing later.
    - expression: >-
        request.operation != 'CREATE' || !has(object.spec.requestedBy) || object.spec.requestedBy == variables.caller
      message: spec.requestedBy must be your own username, or be left out
      messageExpression: >-
        'spec.requestedBy must be your own username, ' + variables.caller + ', or be left out'
      reason: Forbidden
    # The CRD lets actions only be appended, so any further one in another's name is new.
    - expression: >-
        size(variables.actions.filter(one, has(one.requestedBy) && one.requestedBy != variables.caller))
        <= size(variables.oldActions.filter(one, has(one.requestedBy) && one.requestedBy != variables.caller))
      message: a new action's requestedBy must be your own username, or be left out
      messageExpression: >-
        "a new action's requestedBy must be your own username, " + variables.caller + ', or be left out'
      reason: Forbidden
    - expression: >-
        variables.stoppers.all(level, variables.stoppers[level] == variables.caller
          || (level in variables.oldStoppers && variables.stoppers[level] == variables.oldStoppers[level]))
      message: a new name in spec.stopRequestedBy must be your own username
      messageExpression: "'a new name in spec.stopRequestedBy must be your own username, ' + variables.caller"
      reason: Forbidden
    # A name that was written in advance must not stand for someone else's stop.
    - expression: >-
        variables.stop == variables.oldStop
        || variables.stoppers[?{'IfQueued': 'ifQueued', 'Graceful': 'graceful', 'Force': 'force'}[variables.stop]]
          .orValue(variables.caller) == variables.caller
      message: spec.stopRequestedBy names someone else for this stop; set it to your own username, or remove it
      reason: Forbidden
---
{{ include "rota.policyBinding" (list . $name) }}
---
{{- $name = printf "annotated-by.%s.rota.dev" .Release.Namespace }}
# These annotations say who has paused or resumed an object, or changed the priority of a run.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "rota.labels" (list . "admission") | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [rota.dev]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [jobs, jobflows, jobschedules, jobruns, jobflowruns]
  matchConditions:
    - name: not-exempt
      expression: {{ printf "!(request.userInfo.username in %s)" (toJson $exempt) | quote }}
    - name: annotated
      expression: has(object.metadata.annotations)
  variables:
    - name: caller
      expression: request.userInfo.username
    - name: annotations
      expression: dyn(object.metadata).annotations
    - name: old
      expression: "oldObject == null ? dyn({}) : dyn(oldObject.metadata).?annotations.orValue({})"
  validations:
    {{- range list (list "paused-by" "paused-until" "pause-reason") (list "maintenance-by" "maintenance-until" "maintenance-reason" "maintenance-catch-up") }}
    {{- $by := printf "rota.dev/%s" (first .) }}
    - expression: >-
        !('rota.dev/{{ index . 1 }}' in variables.annotations)
        || variables.annotations[?'{{ $by }}'].orValue(variables.caller) == variables.caller
        || {{ toJson . }}.all(name,
          variables.annotations[?('rota.dev/' + name)].orValue('') == variables.old[?('rota.dev/' + name)].orValue(''))
      message: when you begin or change a pause, {{ $by }} must be your own username, or be removed
      messageExpression: >-
        'when you begin or change a pause, {{ $by }} must be your own username, ' + variables.caller + ', or be removed'
      reason: Forbidden
    {{- end }}
    {{- range list "rota.dev/resumed-by" "rota.dev/prioritized-by" }}
    - expression: >-
        !('{{ . }}' in variables.annotations) || variables.annotations['{{ . }}'] == variables.old[?'{{ . }}'].orValue('')
        || variables.annotations['{{ . }}'] == variables.annotations['{{ . }}'].split(' ')[0] + ' ' + variables.caller
      message: the name in {{ . }} must be your own username
      reason: Forbidden
    {{- end }}
---
{{ include "rota.policyBinding" (list . $name) }}
{{- end }}
