# Two rounds that beat a teacher who sees the object 2 cm and the goal 3 cm from where they are.
# The first policy drives the second dataset, so the last run also learns from its own mistakes.
apiVersion: cil.dev/v1alpha1
kind: CILDataset
metadata: {name: expert-driven}
spec:
  simulator:
    name: metaworld
    options:
      expertBias: {object: [0.02, 0, 0], goal: [0.03, 0, 0]}
  tasks: [reach-v3, push-v3, pick-place-v3]
  scenesPerTask: 10
  storage: {uri: cil-data/biased-expert/expert-driven}
  workers: {replicas: 2}
---
apiVersion: cil.dev/v1alpha1
kind: CILTrainingRun
metadata: {name: first-round}
spec:
  datasets: [{name: expert-driven}]
  epochs: 60
  model: {name: gru}
  sampler: {lanes: 16}
  evaluation: {episodesPerTask: 50, maxSteps: 120}
  storage: {uri: cil-data/biased-expert/first-round}
---
apiVersion: cil.dev/v1alpha1
kind: CILDataset
metadata: {name: policy-driven}
spec:
  simulator:
    name: metaworld
    options:
      expertBias: {object: [0.02, 0, 0], goal: [0.03, 0, 0]}
  tasks: [reach-v3, push-v3, pick-place-v3]
  scenesPerTask: 20
  seed: 1                 # other placements than in the first round
  policy: {trainingRun: first-round}
  trunkNoise: 0.1
  storage: {uri: cil-data/biased-expert/policy-driven}
  workers: {replicas: 2}
---
apiVersion: cil.dev/v1alpha1
kind: CILTrainingRun
metadata: {name: second-round}
spec:
  datasets: [{name: expert-driven}, {name: policy-driven}]
  epochs: 40
  model: {name: gru}
  sampler: {lanes: 16}
  evaluation: {episodesPerTask: 50, maxSteps: 120}
  storage: {uri: cil-data/biased-expert/second-round}
