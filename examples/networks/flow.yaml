# A whole network of your own. Run this from examples/networks, where flow_policy.py lies.
apiVersion: cil.dev/v1alpha1
kind: CILDataset
metadata: {name: push}
spec:
  simulator: {name: metaworld}
  tasks: [push-v3]
  scenesPerTask: 30
  storage: {uri: cil-data/push, scenesPerShard: 5}
---
apiVersion: cil.dev/v1alpha1
kind: CILTrainingRun
metadata: {name: flow}
spec:
  datasets: [{name: push}]
  model:
    name: flow_policy:FlowPolicy
    options: {chunk: 3}
  epochs: 60
  storage: {uri: cil-data/flow}
