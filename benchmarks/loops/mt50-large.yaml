# A larger network learns from the rounds of mt50.yaml, and then also from plain expert scenes of
# the two tasks in which it trailed the experts. Score it with
# cil evaluate cil-data/loops/mt50-final --episodes-per-task 20 --max-steps 500 --seed 1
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
---
apiVersion: cil.dev/v1alpha1
kind: CILDataset
metadata: {name: mt50-extra}
spec:
  simulator: {name: metaworld}
  tasks: [assembly-v3, soccer-v3]
  scenesPerTask: 250
  maxFramesPerScene: 50
  k: 1
  continuation: 0
  discount: 0.7
  seed: 100
  storage: {uri: cil-data/loops/mt50-extra, scenesPerShard: 50}
  workers: {replicas: 2}
---
apiVersion: cil.dev/v1alpha1
kind: CILTrainingRun
metadata: {name: mt50-final}
spec:
  initFrom: {trainingRun: mt50-large}
  datasets:
    - {uri: cil-data/loops/mt50/rounds/001/dataset}
    - {uri: cil-data/loops/mt50/rounds/002/dataset}
    - {uri: cil-data/loops/mt50/rounds/003/dataset}
    - {name: mt50-extra}
  steps: 6000
  learningRate: 0.0015
  logCritic: true
  weightDecay: 0.1
  sampler: {lanes: 64, window: 1}
  selection: {enabled: false}
  checkpoints: {everySteps: 2000}
  validation: {fraction: 0, checks: 1, episodesPerTask: 0}
  evaluation: {episodesPerTask: 0}
  storage: {uri: cil-data/loops/mt50-final}
  workers: {replicas: 1}
