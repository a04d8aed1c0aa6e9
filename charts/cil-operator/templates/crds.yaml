{{- /*
Helm never upgrades what is in a chart's crds/ folder, so the CRDs are templates.
Removing a CRD would delete every resource of its kind, so uninstalling keeps them.
Argo CD needs an annotation of its own, or it would prune them once crds.install is turned off.
*/ -}}
{{- if .Values.crds.install }}
{{- range $path, $_ := .Files.Glob "files/crds/*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- $metadata := dict "labels" (include "cil.labels" $ | fromYaml) "annotations" (dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Prune=false") }}
{{- $_ := merge $crd.metadata $metadata }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
