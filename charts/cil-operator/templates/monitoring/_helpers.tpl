{{/* The Prometheus job of this release. The namespace tells releases of one name apart. */}}
{{- define "cil.job" -}}
{{ .Release.Namespace }}/{{ include "cil.fullname" . }}
{{- end -}}

{{/* The chart's labels, with a user's own on top. Takes (list ROOT LABELS). */}}
{{- define "cil.labelsWith" -}}
{{- toYaml (mergeOverwrite (include "cil.labels" (index . 0) | fromYaml) (index . 1)) -}}
{{- end -}}
