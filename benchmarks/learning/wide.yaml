# The biased expert with 16 candidates a group: keeping 4 rows against keeping all.
# Three training seeds share one dataset.
apiVersion: v1
kind: List
items:

  - apiVersion: cil.dev/v1alpha1
    kind: CILDataset
    metadata: {name: wide}
    spec:
      simulator:
        name: metaworld
        options:
          expertBias: {object: [0.02, 0, 0], goal: [0.03, 0, 0]}
      tasks: [reach-v3, push-v3, pick-place-v3]
      scenesPerTask: 20
      maxFramesPerScene: 30
      k: 16
      workers: {replicas: 2}
      seed: 0
      storage: {uri: cil-data/learning/wide}
  - apiVersion: cil.dev/v1alpha1
    kind: CILTrainingRun
    metadata: {name: wide-four-rows-0}
    spec:
      <<: &run
        epochs: 45
        sampler: {lanes: 16, window: 4}
        evaluation: {episodesPerTask: 50, maxSteps: 120}
      selection: {positive: 2, negative: 1}
      datasets: [{name: wide}]
      seed: 0
      storage: {uri: cil-data/learning/wide-four-rows-0}
  - apiVersion: cil.dev/v1alpha1
    kind: CILTrainingRun
    metadata: {name: wide-all-rows-0}
    spec:
      <<: *run
      selection: {enabled: false}
      datasets: [{name: wide}]
      seed: 0
      storage: {uri: cil-data/learning/wide-all-rows-0}

  - apiVersion: cil.dev/v1alpha1
    kind: CILTrainingRun
    metadata: {name: wide-four-rows-1}
    spec:
      <<: *run
      selection: {positive: 2, negative: 1}
      datasets: [{name: wide}]
      seed: 1
      storage: {uri: cil-data/learning/wide-four-rows-1}
  - apiVersion: cil.dev/v1alpha1
    kind: CILTrainingRun
    metadata: {name: wide-all-rows-1}
    spec:
      <<: *run
      selection: {enabled: false}
      datasets: [{name: wide}]
      seed: 1
      storage: {uri: cil-data/learning/wide-all-rows-1}

  - apiVersion: cil.dev/v1alpha1
    kind: CILTrainingRun
    metadata: {name: wide-four-rows-2}
    spec:
      <<: *run
      selection: {positive: 2, negative: 1}
      datasets: [{name: wide}]
      seed: 2
      storage: {uri: cil-data/learning/wide-four-rows-2}
  - apiVersion: cil.dev/v1alpha1
    kind: CILTrainingRun
    metadata: {name: wide-all-rows-2}
    spec:
      <<: *run
      selection: {enabled: false}
      datasets: [{name: wide}]
      seed: 2
      storage: {uri: cil-data/learning/wide-all-rows-2}
