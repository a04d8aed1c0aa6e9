apiVersion: cil.dev/v1alpha1
kind: CILTrainingRun
metadata: {name: mt50-large}
spec:
  datasets:
    - {uri: cil-data/loops/mt50/rounds/001/dataset}
    - {uri: cil-data/loops/mt50/rounds/002/dataset}
    - {uri: cil-data/loops/mt50/rounds/003/dataset}
  model: {name: mlp, options: {hidden: 320, layers: 4}}
  steps: 14000
  logCritic: true
  weightDecay: 0.1
  sampler: {lanes: 64, window: 1}
  selection: {enabled: false}
  checkpoints: {everySteps: 2000}
  validation: {fraction: 0, checks: 1, episodesPerTask: 0}
  evaluation: {episodesPerTask: 4, maxSteps: 500}
  storage: {uri: cil-data/loops/mt50-large}
  workers: {replicas: 1}
