apiVersion: cil.dev/v1alpha1
kind: CILDataset
metadata: {name: inverted-pendulum}
spec:
  simulator: {name: gymnasium}
  tasks: [InvertedPendulum-v5]
  scenesPerTask: 60
  storage: {uri: cil-data/inverted-pendulum/dataset}
  workers: {replicas: 1}
---
apiVersion: cil.dev/v1alpha1
kind: CILTrainingRun
metadata: {name: inverted-pendulum}
spec:
  datasets: [{name: inverted-pendulum}]
  epochs: 20
  sampler: {window: 8}
  validation: {episodesPerTask: 3}
  evaluation: {episodesPerTask: 20}
  storage: {uri: cil-data/inverted-pendulum/run}
  workers: {replicas: 1}
