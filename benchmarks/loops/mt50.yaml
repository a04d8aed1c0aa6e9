# One policy for MT50, taught by Meta-World's experts. This loop gathers scenes with a small
# network, and mt50-large.yaml goes on from it.
apiVersion: cil.dev/v1alpha1
kind: CILLoop
metadata: {name: mt50}
spec:
  rounds: 3
  replayRounds: 5
  dataset:
    simulator: {name: metaworld}
    tasks: [MT50]
    scenesPerTask: 10
    maxFramesPerScene: 60
    k: 5
    continuation: 1
    discount: 0.7
  training:
    model: {name: mlp, options: {hidden: 256}}
    steps: 5000
    logCritic: true
    weightDecay: 0.1
    sampler: {lanes: 64, window: 2}
    evaluation: {episodesPerTask: 3, maxSteps: 300}
  storage: {uri: cil-data/loops/mt50}
