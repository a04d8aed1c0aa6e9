{{- $settings := .Values.monitoring.alerts }}
{{- if $settings.enabled }}
{{- $rules := list }}
{{- range (include "cil.alerts" . | fromYaml).rules }}
{{- if not (has .alert $settings.disabled) }}
{{- $_ := mergeOverwrite .labels $settings.alertLabels }}
{{- $rules = append $rules . }}
{{- end }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "cil.fullname" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "cil.labelsWith" (list . $settings.labels) | nindent 4 }}
spec:
  groups:
    - name: cil
      rules:
        {{- toYaml $rules | nindent 8 }}
{{- end }}
