{{- $settings := .Values.monitoring.dashboards }}
{{- if $settings.enabled }}
{{- range $path, $_ := .Files.Glob "dashboards/*.json" }}
{{- $board := base $path | trimPrefix "cil-" | trimSuffix ".json" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ printf "%s-dashboard-%s" (include "cil.fullname" $) $board | quote }}
  namespace: {{ default $.Release.Namespace $settings.namespace | quote }}
  labels:
    {{- include "cil.labelsWith" (list $ $settings.labels) | nindent 4 }}
  {{- with $settings.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
data:
  {{ base $path }}: |
    {{- $.Files.Get $path | trim | nindent 4 }}
{{- end }}
{{- end }}
