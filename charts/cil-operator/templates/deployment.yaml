apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "cil.fullname" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "cil.labels" . | nindent 4 }}
    app.kubernetes.io/component: operator
spec:
  # There is no leader election. Work goes on while the operator is away, and it catches up.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      {{- include "cil.selectorLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- $component := dict "app.kubernetes.io/component" "operator" }}
        {{- merge $component (include "cil.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "cil.fullname" . | quote }}
      enableServiceLinks: false
      {{- include "cil.podSettings" . | nindent 6 }}
      containers:
        - name: operator
          image: {{ include "cil.image" (list . .Values.image) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [python, -m, cil_operator]
          terminationMessagePolicy: FallbackToLogsOnError
          env:
            - name: CIL_OPERATOR_SETTINGS
              value: {{ include "cil.settings" . | fromYaml | toJson | quote }}
            # kopf otherwise names itself after the user, and a numeric user has no name.
            - name: POD_ID
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: health, containerPort: 8081}
          startupProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 90
          readinessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 20
            timeoutSeconds: 10
          resources: {{ toJson .Values.resources }}
          securityContext:
            {{- include "cil.containerSecurityContext" . | nindent 12 }}
