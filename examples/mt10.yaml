# One policy for the ten tasks of MT10, judged on new placements within Meta-World's 500 steps.
apiVersion: cil.dev/v1alpha1
kind: CILDataset
metadata: {name: mt10}
spec:
  simulator: {name: metaworld}
  tasks: [MT10]
  scenesPerTask: 30
  maxFramesPerScene: 40
  storage: {uri: cil-data/mt10/dataset}
  workers: {replicas: 2}
---
apiVersion: cil.dev/v1alpha1
kind: CILTrainingRun
metadata: {name: mt10}
spec:
  datasets: [{name: mt10}]
  epochs: 30
  sampler: {lanes: 16}
  model: {hidden: 128}
  evaluation: {episodesPerTask: 50}
  storage: {uri: cil-data/mt10/run}
  workers: {replicas: 2}
