apiVersion: cil.dev/v1alpha1
kind: CILLoop
metadata: {name: warp}
spec:
  dataset:
    simulator: {name: "warp_cartpole:Cartpole", options: {device: cpu}}
    tasks: [balance]
    workers: {replicas: 1}
  stopAt: {simulatorSteps: 30000}
  storage: {uri: cil-data/warp}
