apiVersion: cil.dev/v1alpha1
kind: CILDataset
metadata: {name: docking}
spec:
  simulator:
    name: docking
    options: {gust: 0.1}
  tasks: [dock]
  scenesPerTask: 40
  storage: {uri: cil-data/docking/dataset}
---
apiVersion: cil.dev/v1alpha1
kind: CILTrainingRun
metadata: {name: docking}
spec:
  datasets: [{name: docking}]
  storage: {uri: cil-data/docking/run}
