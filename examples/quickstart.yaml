# `make demo`: a Sawyer arm learns to push a puck to a goal. Everything is stored under cil-data/.
apiVersion: cil.dev/v1alpha1
kind: CILDataset
metadata: {name: quickstart}
spec:
  simulator: {name: metaworld}
  tasks: [push-v3]
  scenesPerTask: 30
  storage: {uri: cil-data/quickstart/dataset, scenesPerShard: 5}
  workers: {replicas: 2}
---
apiVersion: cil.dev/v1alpha1
kind: CILTrainingRun
metadata: {name: quickstart}
spec:
  datasets: [{name: quickstart}]
  epochs: 60
  evaluation: {episodesPerTask: 50}
  storage: {uri: cil-data/quickstart/run}
  workers: {replicas: 2}
