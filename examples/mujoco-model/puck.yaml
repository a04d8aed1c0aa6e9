apiVersion: cil.dev/v1alpha1
kind: CILDataset
metadata: {name: puck}
spec:
  simulator:
    name: "puck:Puck"
    options:
      randomize: {mass: [0.5, 2], friction: [0.5, 1.5], observationNoise: [0, 0.002]}
  tasks: [push]
  scenesPerTask: 40
  storage: {uri: cil-data/puck/dataset}
---
apiVersion: cil.dev/v1alpha1
kind: CILTrainingRun
metadata: {name: puck}
spec:
  datasets: [{name: puck}]
  epochs: 60
  storage: {uri: cil-data/puck/run}
