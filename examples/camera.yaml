# A policy that pushes a puck to its goal, knowing only one picture and where its own hand is.
apiVersion: cil.dev/v1alpha1
kind: CILDataset
metadata: {name: camera}
spec:
  simulator: {name: metaworld}
  tasks: [push-v3]
  scenesPerTask: 600
  k: 1
  trunkNoise: 0.15
  cameras: [{name: corner4, size: 96}]
  storage: {uri: cil-data/camera/dataset}
  workers: {replicas: 2}
---
apiVersion: cil.dev/v1alpha1
kind: CILTrainingRun
metadata: {name: camera}
spec:
  datasets: [{name: camera}]
  inputs: {cameras: [corner4], features: proprioception}
  objective: cloning
  model: {name: mlp}
  steps: 3000
  sampler: {lanes: 64, window: 1}
  validation: {fraction: 0.03, checks: 1, episodesPerTask: 0}
  evaluation: {episodesPerTask: 50, maxSteps: 200}
  storage: {uri: cil-data/camera/run}
  workers: {replicas: 1}
