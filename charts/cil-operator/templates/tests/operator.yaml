apiVersion: v1
kind: Pod
metadata:
  name: {{ printf "%s-test" (include "cil.fullname" . | trunc 58) | quote }}
  namespace: {{ .Release.Namespace | quote }}
  # Not the chart's usual labels, which the Service selects.
  labels:
    cil.dev/test-of: {{ .Release.Name | quote }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  {{- include "cil.podSettings" . | nindent 2 }}
  containers:
    - name: test
      image: {{ include "cil.image" (list . .Values.image) | quote }}
      imagePullPolicy: {{ .Values.image.pullPolicy }}
      command:
        - python
        - -c
        - |
          import sys, urllib.request
          metrics = urllib.request.urlopen(sys.argv[1], timeout=30).read().decode()
          if "cil_operator_crds_stale 0.0" not in metrics.splitlines():
              sys.exit("The CRDs are missing or older than the operator; see its log.")
          print("The operator answers, and its CRDs are current.")
        - http://{{ include "cil.fullname" . }}:8080/metrics
      resources:
        requests: {cpu: 10m, memory: 32Mi}
        limits: {memory: 64Mi}
      securityContext:
        {{- include "cil.containerSecurityContext" . | nindent 8 }}
