{{- $name := include "cil.fullname" . }}
{{- /* Cluster-scoped names carry the namespace, so that two releases can share a name. */}}
{{- $clusterName := printf "%s-%s" $name .Release.Namespace }}

{{- $all := has "*" .Values.watchNamespaces }}

{{- define "cil.rules" -}}
- apiGroups: [cil.dev]
  resources: [cildatasets, ciltrainingruns, cilloops]
  verbs: [get, list, watch]
# The rounds of a loop.
- apiGroups: [cil.dev]
  resources: [cildatasets, ciltrainingruns]
  verbs: [create, update, delete]
# Some clusters ask for this before an owner reference may block its owner's deletion.
- apiGroups: [cil.dev]
  resources: [cildatasets/finalizers, ciltrainingruns/finalizers, cilloops/finalizers]
  verbs: [update]
- apiGroups: [ray.io]
  resources: [rayjobs]
  verbs: [get, list, watch, create, delete]
- apiGroups: [kubeflow.org]
  resources: [pytorchjobs]
  verbs: [get, list, watch, create, delete]
- apiGroups: [trainer.kubeflow.org]
  resources: [trainjobs]
  verbs: [get, list, watch, create, delete]
- apiGroups: [trainer.kubeflow.org]
  resources: [trainingruntimes]
  verbs: [get, create, delete]
# To say why a queue holds a job.
- apiGroups: [kueue.x-k8s.io]
  resources: [workloads]
  verbs: [list]
# To fit the pods to them.
- apiGroups: [""]
  resources: [limitranges, resourcequotas]
  verbs: [list]
# Reports. `patch` is what it grants to workloads, and clears a preempted rank's last word.
- apiGroups: [""]
  resources: [configmaps]
  verbs: [get, list, watch, create, patch]
- apiGroups: [""]
  resources: [pods]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [events]
  verbs: [list, create]
- apiGroups: [""]
  resources: [serviceaccounts]
  verbs: [get, create]
- apiGroups: [rbac.authorization.k8s.io]
  resources: [roles, rolebindings]
  verbs: [get, create, update]
{{- if .Values.networkPolicy.enabled }}
- apiGroups: [networking.k8s.io]
  resources: [networkpolicies]
  verbs: [get, create, update]
{{- end }}
{{- end }}

{{- define "cil.subjects" -}}
- kind: ServiceAccount
  name: {{ include "cil.fullname" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "cil.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $clusterName | quote }}
  labels:
    {{- include "cil.labels" . | nindent 4 }}
  annotations:
    # Read by other releases, which leave these namespaces alone.
    cil.dev/serves: {{ join "," .Values.watchNamespaces | quote }}
rules:
  - apiGroups: [cil.dev]
    resources: [cildatasets/status, ciltrainingruns/status, cilloops/status]
    verbs: [update]
  # To notice KubeRay's and Kubeflow's CRDs arriving, and its own CRDs being stale.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch]
  {{- if not $all }}
  # To tell a resource that no release serves its namespace.
  - apiGroups: [cil.dev]
    resources: [cildatasets, ciltrainingruns, cilloops]
    verbs: [list]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    verbs: [list]
  # To stop watching a listed namespace once it is deleted.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
  {{- else }}
  {{- include "cil.rules" . | nindent 2 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $clusterName | quote }}
  labels:
    {{- include "cil.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $clusterName | quote }}}
subjects:
  {{- include "cil.subjects" . | nindent 2 }}
{{- range without .Values.watchNamespaces "*" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name | quote }}
  namespace: {{ quote . }}
  labels:
    {{- include "cil.labels" $ | nindent 4 }}
rules:
  {{- include "cil.rules" $ | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name | quote }}
  namespace: {{ quote . }}
  labels:
    {{- include "cil.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name | quote }}}
subjects:
  {{- include "cil.subjects" $ | nindent 2 }}
{{- end }}
