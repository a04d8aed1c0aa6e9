# For a cluster with GPUs, where pods reach S3 through their service account and hold no keys.
# The annotation is EKS's; change it, the region and the bucket. The runtime image must be the
# CUDA one, which `make images` builds by default.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: robot-lab
  annotations:
    eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/robot-lab
---
apiVersion: cil.dev/v1alpha1
kind: CILDataset
metadata: {name: mt50}
spec:
  simulator: {name: metaworld}
  tasks: [MT50]
  scenesPerTask: 500
  maxFramesPerScene: 60
  storage: {uri: "s3://lab/mt50", region: eu-west-1}
  workers:
    replicas: 4
    maxReplicas: 32           # turns on Ray's autoscaler
    resources:
      limits: {cpu: 4, memory: 8Gi}   # four simulators in each pod
  pod: {serviceAccountName: robot-lab}
---
apiVersion: cil.dev/v1alpha1
kind: CILTrainingRun
metadata: {name: mt50}
spec:
  datasets: [{name: mt50}]
  model: {hidden: 512}
  sampler: {lanes: 256}
  learningRate: 1e-3
  storage: {uri: "s3://lab/runs/mt50", region: eu-west-1}
  workers:
    replicas: 2
    cacheMegabytes: 8192
    resources:
      requests: {cpu: 8}
      limits: {nvidia.com/gpu: 2, memory: 32Gi}   # one rank for each GPU, so four in all
  deadlines: {totalSeconds: 86400}
  pod:
    serviceAccountName: robot-lab
    sharedMemory: 4Gi
    tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
