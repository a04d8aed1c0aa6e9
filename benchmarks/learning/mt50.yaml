# One policy for all 50 tasks, on a small budget: five scenes a task and two pairs of near misses.
apiVersion: cil.dev/v1alpha1
kind: CILDataset
metadata: {name: mt50}
spec:
  simulator: {name: metaworld}
  tasks: [MT50]
  scenesPerTask: 5
  maxFramesPerScene: 40
  k: 5
  candidates: {random: 0}
  storage: {uri: cil-data/learning/mt50}
  workers: {replicas: 2}
---
apiVersion: cil.dev/v1alpha1
kind: CILTrainingRun
metadata: {name: mt50-counterfactual}
spec:
  datasets: [{name: mt50}]
  epochs: 45
  sampler: {lanes: 32}
  selection: {enabled: false}
  model: {hidden: 160}
  validation: {fraction: 0, checks: 1, episodesPerTask: 0}
  evaluation: {episodesPerTask: 5}
  storage: {uri: cil-data/learning/mt50-counterfactual}
