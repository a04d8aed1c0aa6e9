apiVersion: cil.dev/v1alpha1
kind: CILDataset
metadata: {name: half-cheetah}
spec:
  simulator: {name: gymnasium, options: {stepsPerDecision: 3}}
  tasks: [HalfCheetah-v5]
  scenesPerTask: 20
  maxFramesPerScene: 50
  continuation: 1
  storage: {uri: cil-data/half-cheetah/dataset}
  workers: {replicas: 1}
---
apiVersion: cil.dev/v1alpha1
kind: CILTrainingRun
metadata: {name: half-cheetah}
spec:
  datasets: [{name: half-cheetah}]
  epochs: 20
  sampler: {window: 8}
  validation: {episodesPerTask: 3}
  evaluation: {episodesPerTask: 10}
  storage: {uri: cil-data/half-cheetah/run}
  workers: {replicas: 1}
