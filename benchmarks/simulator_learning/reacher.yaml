apiVersion: cil.dev/v1alpha1
kind: CILDataset
metadata: {name: reacher}
spec:
  simulator: {name: gymnasium, options: {stepsPerDecision: 2}}
  tasks: [Reacher-v5]
  scenesPerTask: 80
  maxFramesPerScene: 25
  storage: {uri: cil-data/reacher/dataset}
  workers: {replicas: 1}
---
apiVersion: cil.dev/v1alpha1
kind: CILTrainingRun
metadata: {name: reacher}
spec:
  datasets: [{name: reacher}]
  epochs: 20
  sampler: {window: 8}
  validation: {episodesPerTask: 3}
  evaluation: {episodesPerTask: 20}
  storage: {uri: cil-data/reacher/run}
  workers: {replicas: 1}
