# One camera policy for MT10, cloned from Meta-World's experts.
apiVersion: cil.dev/v1alpha1
kind: CILDataset
metadata: {name: mt10}
spec:
  simulator: {name: metaworld}
  tasks: [MT10]
  scenesPerTask: 200
  maxFramesPerScene: 40
  k: 1
  trunkNoise: 0.15
  cameras: [{name: corner4, size: 96}, {name: gripperPOV, size: 48}]
  storage: {uri: cil-data/cameras/mt10}
  workers: {replicas: 2}
---
apiVersion: cil.dev/v1alpha1
kind: CILTrainingRun
metadata: {name: mt10}
spec:
  datasets: [{name: mt10}]
  inputs: {cameras: [corner4, gripperPOV], features: proprioception}
  objective: cloning
  model: {name: mlp, options: {hidden: 256}}
  steps: 5000
  sampler: {lanes: 64, window: 1}
  validation: {fraction: 0, checks: 1, episodesPerTask: 0}
  evaluation: {episodesPerTask: 20, maxSteps: 500}
  storage: {uri: cil-data/cameras/mt10-run}
  workers: {replicas: 1, cacheMegabytes: 1024}
