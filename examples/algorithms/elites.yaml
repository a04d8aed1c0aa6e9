# A learning rule of your own. Run this from examples/algorithms, where elites.py lies.
apiVersion: cil.dev/v1alpha1
kind: CILLoop
metadata: {name: elites}
spec:
  dataset:
    simulator: {name: gymnasium}
    tasks: [InvertedPendulum-v5]
  algorithm:
    name: elites:Elites
    options: {elites: 2}
  rounds: 3
  storage: {uri: cil-data/elites}
