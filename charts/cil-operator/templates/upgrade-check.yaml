{{- /*
Refuses an upgrade that would leave unfinished work in a namespace that this release stops serving.
In the releases before 0.3.0, an empty list of namespaces meant all.
*/ -}}
{{- $old := lookup "apps/v1" "Deployment" .Release.Namespace (include "cil.fullname" .) }}
{{- if and $old (not (has "*" .Values.watchNamespaces)) }}
{{- $container := first $old.spec.template.spec.containers }}
{{- $before := ((first $container.env).value | fromJson).namespaces }}
{{- $all := or (has "*" $before) (and (not $before) (semverCompare "<0.3.0" (dig "metadata" "labels" "app.kubernetes.io/version" "0.0.0" $old))) }}
{{- $namespaces := list }}
{{- $left := list }}
{{- range $kind := list "CILDataset" "CILTrainingRun" "CILLoop" }}
{{- if $.Capabilities.APIVersions.Has (printf "cil.dev/v1alpha1/%s" $kind) }}
{{- range (lookup "cil.dev/v1alpha1" $kind "" "").items }}
{{- $namespace := .metadata.namespace }}
{{- $dropped := and (or $all (has $namespace $before)) (not (has $namespace $.Values.watchNamespaces)) }}
{{- if and $dropped (not (has (dig "status" "phase" "" .) (list "Succeeded" "Failed" "Suspended"))) }}
{{- $namespaces = append $namespaces $namespace }}
{{- $left = append $left (printf "%s %s/%s" $kind $namespace .metadata.name) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- with $left }}
{{- $wanted := concat $.Values.watchNamespaces $namespaces | uniq | join "," }}
{{- fail (printf "The operator would stop serving %d unfinished resources, such as %s. Add --set 'watchNamespaces={%s}', or suspend them first." (len .) (first .) $wanted) }}
{{- end }}
{{- end }}
