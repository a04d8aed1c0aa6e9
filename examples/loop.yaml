apiVersion: cil.dev/v1alpha1
kind: CILLoop
metadata: {name: half-cheetah}
spec:
  stopAt: {simulatorSteps: 1000000}
  dataset:
    simulator: {name: gymnasium}
    tasks: [HalfCheetah-v5]
  storage:
    uri: cil-data/half-cheetah
