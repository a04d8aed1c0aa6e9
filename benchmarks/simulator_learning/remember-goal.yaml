apiVersion: cil.dev/v1alpha1
kind: CILDataset
metadata: {name: remember-goal}
spec:
  simulator: {name: toy}
  tasks: [remember-goal]
  scenesPerTask: 200
  storage: {uri: cil-data/remember-goal/dataset}
  workers: {replicas: 1}
---
apiVersion: cil.dev/v1alpha1
kind: CILTrainingRun
metadata: {name: remember-goal}
spec:
  datasets: [{name: remember-goal}]
  epochs: 50
  sampler: {window: 8}
  evaluation: {episodesPerTask: 100}
  storage: {uri: cil-data/remember-goal/run}
  workers: {replicas: 1}
