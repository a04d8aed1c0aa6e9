apiVersion: cil.dev/v1alpha1
kind: CILDataset
metadata: {name: sort-objects}
spec:
  simulator: {name: toy}
  tasks: [sort-objects]
  scenesPerTask: 400
  storage: {uri: cil-data/sort-objects/dataset}
  workers: {replicas: 1}
---
apiVersion: cil.dev/v1alpha1
kind: CILTrainingRun
metadata: {name: sort-objects}
spec:
  datasets: [{name: sort-objects}]
  epochs: 15
  sampler: {window: 8}
  model: {quantiles: 5}
  evaluation: {episodesPerTask: 100}
  storage: {uri: cil-data/sort-objects/run}
  workers: {replicas: 1}
