# One policy for MT10, from the reward alone. Each round is judged briefly, so score the result with
# cil evaluate cil-data/loops/mt10-no-expert --episodes-per-task 50 --max-steps 500
apiVersion: cil.dev/v1alpha1
kind: CILLoop
metadata: {name: mt10-no-expert}
spec:
  rounds: 16
  dataset:
    simulator: {name: metaworld, options: {expert: false}}
    tasks: [MT10]
    maxFramesPerScene: 40
    k: 7
    continuation: 1
    discount: 0.95
    candidates: {spread: 0.6}
  training:
    steps: 2000
    sampler: {lanes: 32, window: 8}
    evaluation: {episodesPerTask: 5, maxSteps: 200}
  storage: {uri: cil-data/loops/mt10-no-expert}
