{{- $settings := .Values.monitoring.serviceMonitor }}
{{- if $settings.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "cil.fullname" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "cil.labelsWith" (list . $settings.labels) | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "cil.selectorLabels" . | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ $settings.interval | quote }}
      # Otherwise the operator's own namespace would displace each resource's.
      honorLabels: true
      relabelings:
        - action: replace
          targetLabel: job
          replacement: {{ include "cil.job" . | quote }}
{{- end }}
