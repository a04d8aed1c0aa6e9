# An encoder of your own. Run this from examples/networks, where body_transformer.py lies.
apiVersion: cil.dev/v1alpha1
kind: CILDataset
metadata: {name: sort}
spec:
  simulator: {name: toy}
  tasks: [sort-objects]
  scenesPerTask: 400
  storage: {uri: cil-data/sort}
---
apiVersion: cil.dev/v1alpha1
kind: CILTrainingRun
metadata: {name: transformer}
spec:
  datasets: [{name: sort}]
  model:
    encoder:
      name: body_transformer:BodyTransformer
      options: {width: 64, layers: 2}
  epochs: 15
  storage: {uri: cil-data/transformer}
