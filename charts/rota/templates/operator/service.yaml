apiVersion: v1
kind: Service
metadata: {{- include "rota.metadata" (list . "rota" "operator") | nindent 2 }}
spec:
  selector: {{- include "rota.selector" (list . "operator") | nindent 4 }}
  ports:
    - {name: http, port: 8180, targetPort: http}
    - {name: https, port: 8443, targetPort: https}
