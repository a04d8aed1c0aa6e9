# One policy for MT50 from the corner camera alone, cloned from Meta-World's experts.
# benchmarks.camera_tiers scores this.
apiVersion: cil.dev/v1alpha1
kind: CILDataset
metadata: {name: mt50}
spec:
  simulator: {name: metaworld}
  tasks: [MT50]
  scenesPerTask: 100
  maxFramesPerScene: 50
  k: 1
  trunkNoise: 0.15
  cameras: [{name: corner4, size: 96}]
  storage: {uri: cil-data/cameras/mt50, scenesPerShard: 25}
  workers: {replicas: 2}
---
apiVersion: cil.dev/v1alpha1
kind: CILTrainingRun
metadata: {name: mt50}
spec:
  datasets: [{name: mt50}]
  inputs: {cameras: [corner4], features: proprioception}
  objective: cloning
  model: {name: mlp, options: {hidden: 256}}
  steps: 16000
  sampler: {lanes: 64, window: 1}
  validation: {fraction: 0, checks: 1, episodesPerTask: 0}
  evaluation: {episodesPerTask: 10, maxSteps: 500}
  storage: {uri: cil-data/cameras/mt50-run}
  workers: {replicas: 1, cacheMegabytes: 2048}
