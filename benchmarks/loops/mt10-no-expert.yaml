# One policy for MT10, from the reward alone. Each round is judged briefly, so score the result with
# cil evaluate cil-data/loops/mt10-no-expert --episodes-per-task 50 --max-steps 500 --seed 1
apiVersion: cil.dev/v1alpha1
kind: CILLoop
metadata: {name: mt10-no-expert}
spec:
  rounds: 14
  replayRounds: 5
  dataset:
    simulator: {name: metaworld, options: {expert: false}}
    tasks: [MT10]
    scenesPerTask: 10
    maxFramesPerScene: 40
    k: 7
    continuation: 1
    discount: 0.7
    candidates: {spread: 0.6}
  training:
    model: {name: mlp, options: {hidden: 256}}
    steps: 1000
    logCritic: true
    weightDecay: 0.3
    sampler: {lanes: 64, window: 4}
    evaluation: {episodesPerTask: 4, maxSteps: 200}
  storage: {uri: cil-data/loops/mt10-no-expert}
