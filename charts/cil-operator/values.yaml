# Put before both image repositories: the REGISTRY that was given to `make push`.
registry: ""

# The operator's image. An empty tag means the chart's appVersion; a digest replaces the tag.
image:
  repository: cil-operator
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent

# Secrets in the release's namespace that pull the operator's image, as [{name: ...}].
imagePullSecrets: []

# What a resource runs unless it names its own image and pull secrets.
runtime:
  image:
    repository: cil-runtime
    tag: ""
    digest: ""
    pullPolicy: IfNotPresent
  # Secrets in each resource's namespace, as [{name: ...}].
  imagePullSecrets: []
  # The version of Ray in that image. KubeRay chooses its probes and token auth by it.
  rayVersion: "2.61.0"
  # The kind of job for a run that names none: PyTorchJob (the Kubeflow training operator, v1) or
  # TrainJob (Kubeflow Trainer, v2).
  backend: PyTorchJob
  # A dataset's Ray head, which plans and commits, and simulates nothing. spec.head comes first.
  headResources:
    requests: {cpu: 250m, memory: 1Gi}
  # The pod that submits the Ray job and follows its log.
  submitterResources:
    requests: {cpu: 50m, memory: 128Mi}
  # Set runAsUser, runAsGroup and fsGroup to null where the platform assigns them.
  podSecurityContext:
    runAsNonRoot: true
    runAsUser: 1000
    runAsGroup: 1000
    fsGroup: 1000
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile:
      type: RuntimeDefault

# The namespaces to serve, which must exist. The operator can run jobs in these and in no others.
# ["*"] is all of them, kube-system included.
watchNamespaces: []

# The wait after a first failed attempt. It doubles with each further one, up to 5 minutes.
retryBackoffSeconds: 10

# How many resources are reconciled at once.
concurrency: 4

logLevel: INFO

# Where the metrics and the probes are served. Use "::" on an IPv6-only cluster.
listenAddress: 0.0.0.0

crds:
  # Install and upgrade the CRDs with the release. Uninstalling never removes them.
  install: true

networkPolicy:
  # Closes the operator and each resource's pods to other pods. Egress is left open.
  enabled: true
  # NetworkPolicy peers that may reach a Ray dashboard. KubeRay's operator must be one.
  kuberayFrom:
    - namespaceSelector: {}
      podSelector:
        matchLabels:
          app.kubernetes.io/component: kuberay-operator
  # NetworkPolicy peers that may scrape the operator. Empty means any.
  metricsFrom: []

monitoring:
  # Needs the Prometheus operator's CRDs.
  serviceMonitor:
    enabled: false
    interval: 15s
    # Whatever your Prometheus selects by, such as {release: kube-prometheus-stack}.
    labels: {}
  # A PrometheusRule. Needs the same CRDs.
  alerts:
    enabled: false
    # Whatever your Prometheus selects by.
    labels: {}
    # Added to every alert, for routing.
    alertLabels: {}
    # The names of alerts to leave out.
    disabled: []
    # Below the default stall deadline of 900 s, so that the stuck pods can still be examined.
    stalledSeconds: 600
    failuresPerHour: 2
    checkpointAgeSeconds: 3600
    zeroAdvantageRatio: 0.5
  # ConfigMaps for Grafana's dashboard sidecar. They need no CRD.
  dashboards:
    enabled: true
    # Where the sidecar looks. Empty means the release's namespace.
    namespace: ""
    labels:
      grafana_dashboard: "1"
    # For a sidecar that chooses the folder by an annotation.
    annotations: {}

# The operator's pod.
resources:
  requests:
    cpu: 50m
    memory: 160Mi
  limits:
    memory: 512Mi
podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 1000
  runAsGroup: 1000
  seccompProfile:
    type: RuntimeDefault

nameOverride: ""
fullnameOverride: ""
