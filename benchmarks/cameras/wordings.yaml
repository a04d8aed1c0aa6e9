# One policy fetches whichever block its sentence names. benchmarks.camera_wordings runs this.
apiVersion: cil.dev/v1alpha1
kind: CILDataset
metadata: {name: wordings}
spec:
  simulator: {name: toy}
  tasks: [fetch-red, fetch-green, fetch-blue]
  scenesPerTask: 600
  k: 1
  cameras: [{name: default, size: 48}]
  storage: {uri: cil-data/cameras/wordings, scenesPerShard: 100}
  workers: {replicas: 2}
---
apiVersion: cil.dev/v1alpha1
kind: CILTrainingRun
metadata: {name: wordings}
spec:
  datasets: [{name: wordings}]
  inputs: {cameras: [default], features: proprioception, instruction: true}
  objective: cloning
  model: {name: mlp}
  steps: 4000
  sampler: {lanes: 64, window: 1}
  validation: {fraction: 0, checks: 1, episodesPerTask: 20}
  evaluation: {episodesPerTask: 50}
  storage: {uri: cil-data/cameras/wordings-run}
