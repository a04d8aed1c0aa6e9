# One policy for MT50, taught by Meta-World's experts. Each round is judged briefly, so score the
# result with cil evaluate cil-data/loops/mt50 --episodes-per-task 20 --max-steps 500 --seed 1
apiVersion: cil.dev/v1alpha1
kind: CILLoop
metadata: {name: mt50}
spec:
  rounds: 3
  dataset:
    simulator: {name: metaworld}
    tasks: [MT50]
    maxFramesPerScene: 50
    k: 5
  training:
    steps: 8000
    evaluation: {episodesPerTask: 2, maxSteps: 250}
  storage: {uri: cil-data/loops/mt50}
