apiVersion: argoproj.io/v1alpha1
kind: CronWorkflow
metadata:
  name: report
spec:
  schedules: ["30 5 L * *"]
  timezone: Europe/Warsaw
  concurrencyPolicy: Forbid
  workflowSpec:
    workflowTemplateRef: {name: regional-report}
    arguments:
      parameters: [{name: min-rows, value: 2}]
---
apiVersion: argoproj.io/v1alpha1
kind: WorkflowTemplate
metadata:
  name: regional-report
spec:
  entrypoint: main
  onExit: goodbye
  arguments:
    parameters: [{name: min-rows, value: "1"}]
  templates:
    - name: main
      steps:
        - - {name: regions, template: regions}
        - - name: sum
            template: say
            withParam: "{{steps.regions.outputs.result}}"
            arguments:
              parameters: [{name: text, value: "region {{item}}"}]
          - name: never
            template: say
            when: "{{workflow.parameters.min-rows}} > 5"
            arguments:
              parameters: [{name: text, value: never}]
        - - name: note
            template: say
            arguments:
              parameters: [{name: text, value: "{{steps.regions.outputs.parameters.note}}"}]
    - name: regions
      script:
        image: busybox:1.37
        command: [sh]
        source: |
          printf 'say "%s"\t\\\n$(min) %s\n' hi {{workflow.parameters.min-rows}} > /tmp/note
          echo '["north", "south"]'
      outputs:
        parameters:
          - {name: note, valueFrom: {path: /tmp/note}}
    - name: say
      inputs:
        parameters: [{name: text}]
      synchronization:
        semaphores:
          - configMapKeyRef: {name: limits, key: warehouse}
      retryStrategy: {limit: "2", backoff: {duration: "5", factor: 2, cap: 1m}}
      container:
        image: busybox:1.37
        command: [echo, "{{inputs.parameters.text}}"]
    - name: goodbye
      container:
        image: busybox:1.37
        command: [echo, "{{workflow.name}} ended {{workflow.status}}"]
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: limits
data:
  warehouse: "3"
