apiVersion: v1
kind: Service
metadata:
  name: {{ include "cil.fullname" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "cil.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "cil.selectorLabels" . | nindent 4 }}
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
