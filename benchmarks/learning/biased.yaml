# An expert that sees the object 2 cm and the goal 3 cm too far along x. Three seeds.
apiVersion: v1
kind: List
items:

  - apiVersion: cil.dev/v1alpha1
    kind: CILDataset
    metadata: {name: biased-0}
    spec: &dataset
      simulator:
        name: metaworld
        options:
          expertBias: {object: [0.02, 0, 0], goal: [0.03, 0, 0]}
      tasks: [reach-v3, push-v3, pick-place-v3]
      scenesPerTask: 30
      maxFramesPerScene: 30
      workers: {replicas: 2}
      seed: 0
      storage: {uri: cil-data/learning/biased-0}
  - apiVersion: cil.dev/v1alpha1
    kind: CILTrainingRun
    metadata: {name: biased-counterfactual-0}
    spec:
      <<: &run
        epochs: 30
        model: {name: gru}
        # The best of six pairs, for both objectives, on scenes that are not reported.
        learningRate: 0.01
        weightDecay: 0.3
        sampler: {lanes: 16, window: 4}
        evaluation: {episodesPerTask: 50, maxSteps: 120}
      datasets: [{name: biased-0}]
      seed: 0
      storage: {uri: cil-data/learning/biased-counterfactual-0}
  - apiVersion: cil.dev/v1alpha1
    kind: CILTrainingRun
    metadata: {name: biased-cloning-0}
    spec:
      <<: *run
      objective: cloning
      datasets: [{name: biased-0}]
      seed: 0
      storage: {uri: cil-data/learning/biased-cloning-0}
  - apiVersion: cil.dev/v1alpha1
    kind: CILTrainingRun
    metadata: {name: biased-all-rows-0}
    spec:
      <<: *run
      selection: {enabled: false}
      datasets: [{name: biased-0}]
      seed: 0
      storage: {uri: cil-data/learning/biased-all-rows-0}

  - apiVersion: cil.dev/v1alpha1
    kind: CILDataset
    metadata: {name: biased-1}
    spec:
      <<: *dataset
      seed: 1
      storage: {uri: cil-data/learning/biased-1}
  - apiVersion: cil.dev/v1alpha1
    kind: CILTrainingRun
    metadata: {name: biased-counterfactual-1}
    spec:
      <<: *run
      datasets: [{name: biased-1}]
      seed: 1
      storage: {uri: cil-data/learning/biased-counterfactual-1}
  - apiVersion: cil.dev/v1alpha1
    kind: CILTrainingRun
    metadata: {name: biased-cloning-1}
    spec:
      <<: *run
      objective: cloning
      datasets: [{name: biased-1}]
      seed: 1
      storage: {uri: cil-data/learning/biased-cloning-1}
  - apiVersion: cil.dev/v1alpha1
    kind: CILTrainingRun
    metadata: {name: biased-all-rows-1}
    spec:
      <<: *run
      selection: {enabled: false}
      datasets: [{name: biased-1}]
      seed: 1
      storage: {uri: cil-data/learning/biased-all-rows-1}

  - apiVersion: cil.dev/v1alpha1
    kind: CILDataset
    metadata: {name: biased-2}
    spec:
      <<: *dataset
      seed: 2
      storage: {uri: cil-data/learning/biased-2}
  - apiVersion: cil.dev/v1alpha1
    kind: CILTrainingRun
    metadata: {name: biased-counterfactual-2}
    spec:
      <<: *run
      datasets: [{name: biased-2}]
      seed: 2
      storage: {uri: cil-data/learning/biased-counterfactual-2}
  - apiVersion: cil.dev/v1alpha1
    kind: CILTrainingRun
    metadata: {name: biased-cloning-2}
    spec:
      <<: *run
      objective: cloning
      datasets: [{name: biased-2}]
      seed: 2
      storage: {uri: cil-data/learning/biased-cloning-2}
  - apiVersion: cil.dev/v1alpha1
    kind: CILTrainingRun
    metadata: {name: biased-all-rows-2}
    spec:
      <<: *run
      selection: {enabled: false}
      datasets: [{name: biased-2}]
      seed: 2
      storage: {uri: cil-data/learning/biased-all-rows-2}
