{{- /*
The built-in `view`, `edit` and `admin` roles gain these. Whoever has `edit` can already run pods
as any service account of the namespace, so the resources give them nothing more.
*/ -}}
{{- range $role, $verbs := dict "view" (list "get" "list" "watch") "edit" (list "create" "update" "patch" "delete" "deletecollection") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ printf "%s-%s-%s" (include "cil.fullname" $) $.Release.Namespace $role | quote }}
  labels:
    {{- include "cil.labels" $ | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-{{ $role }}: "true"
rules:
  - apiGroups: [cil.dev]
    resources: [cildatasets, ciltrainingruns, cilloops]
    verbs: {{ toJson $verbs }}
{{- end }}
