{{- define "cil.name" -}}
{{- default .Chart.Name .Values.nameOverride | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{/* The releases `cil` and `cil-operator` both give `cil-operator`. */}}
{{- define "cil.fullname" -}}
{{- $name := include "cil.name" . -}}
{{- $joined := ternary .Release.Name (printf "%s-%s" .Release.Name $name) (contains $name .Release.Name) -}}
{{- if hasPrefix (printf "%s-" .Release.Name) $name }}{{ $joined = $name }}{{ end -}}
{{- default $joined .Values.fullnameOverride | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "cil.selectorLabels" -}}
app.kubernetes.io/name: {{ include "cil.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "cil.labels" -}}
{{ include "cil.selectorLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/part-of: cil
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" | quote }}
{{- end -}}

{{/* An image reference. Takes (list ROOT IMAGE_VALUES). */}}
{{- define "cil.image" -}}
{{- $root := index . 0 -}}
{{- $image := index . 1 -}}
{{- with $root.Values.registry }}{{ trimSuffix "/" . }}/{{ end -}}
{{- $image.repository -}}
{{- if $image.digest }}@{{ $image.digest }}{{ else }}:{{ default $root.Chart.AppVersion $image.tag }}{{ end -}}
{{- end -}}

{{- define "cil.containerSecurityContext" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities:
  drop: [ALL]
{{- end -}}

{{/* What the operator's pod and the test pod share: where they may run, and as whom. */}}
{{- define "cil.podSettings" -}}
securityContext: {{ toJson .Values.podSecurityContext }}
{{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- with get $.Values $field }}
{{ $field }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end -}}

{{/* An upgrade with --reuse-values may come from a release that had no such value. */}}
{{- define "cil.backend" -}}
{{- default "PyTorchJob" .Values.runtime.backend -}}
{{- end -}}

{{/* The operator's settings, which cil_operator.settings reads as JSON. */}}
{{- define "cil.settings" -}}
namespaces: {{ toJson .Values.watchNamespaces }}
image: {{ include "cil.image" (list . .Values.runtime.image) | quote }}
imagePullPolicy: {{ .Values.runtime.image.pullPolicy }}
imagePullSecrets: {{ toJson .Values.runtime.imagePullSecrets }}
rayVersion: {{ .Values.runtime.rayVersion | quote }}
backend: {{ include "cil.backend" . }}
headResources: {{ toJson .Values.runtime.headResources }}
submitterResources: {{ toJson .Values.runtime.submitterResources }}
podSecurityContext: {{ toJson .Values.runtime.podSecurityContext }}
retryBackoffSeconds: {{ int64 .Values.retryBackoffSeconds }}
concurrency: {{ int64 .Values.concurrency }}
logLevel: {{ .Values.logLevel }}
listenAddress: {{ .Values.listenAddress | quote }}
networkPolicies: {{ .Values.networkPolicy.enabled }}
kuberayPeers: {{ toJson .Values.networkPolicy.kuberayFrom }}
{{- end -}}
