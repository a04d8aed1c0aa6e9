# Meta-World's own experts. Three seeds.
apiVersion: v1
kind: List
items:

  - apiVersion: cil.dev/v1alpha1
    kind: CILDataset
    metadata: {name: good-0}
    spec: &dataset
      simulator: {name: metaworld}
      tasks: [reach-v3, push-v3, pick-place-v3]
      scenesPerTask: 30
      maxFramesPerScene: 30
      workers: {replicas: 2}
      seed: 0
      storage: {uri: cil-data/learning/good-0}
  - apiVersion: cil.dev/v1alpha1
    kind: CILTrainingRun
    metadata: {name: good-counterfactual-0}
    spec:
      <<: &run
        epochs: 40
        model: {name: gru}
        # The best of six pairs, for both objectives, on scenes that are not reported.
        learningRate: 0.01
        weightDecay: 0.3
        sampler: {lanes: 16, window: 4}
        evaluation: {episodesPerTask: 50, maxSteps: 120}
      datasets: [{name: good-0}]
      seed: 0
      storage: {uri: cil-data/learning/good-counterfactual-0}
  - apiVersion: cil.dev/v1alpha1
    kind: CILTrainingRun
    metadata: {name: good-cloning-0}
    spec:
      <<: *run
      objective: cloning
      datasets: [{name: good-0}]
      seed: 0
      storage: {uri: cil-data/learning/good-cloning-0}

  - apiVersion: cil.dev/v1alpha1
    kind: CILDataset
    metadata: {name: good-1}
    spec:
      <<: *dataset
      seed: 1
      storage: {uri: cil-data/learning/good-1}
  - apiVersion: cil.dev/v1alpha1
    kind: CILTrainingRun
    metadata: {name: good-counterfactual-1}
    spec:
      <<: *run
      datasets: [{name: good-1}]
      seed: 1
      storage: {uri: cil-data/learning/good-counterfactual-1}
  - apiVersion: cil.dev/v1alpha1
    kind: CILTrainingRun
    metadata: {name: good-cloning-1}
    spec:
      <<: *run
      objective: cloning
      datasets: [{name: good-1}]
      seed: 1
      storage: {uri: cil-data/learning/good-cloning-1}

  - apiVersion: cil.dev/v1alpha1
    kind: CILDataset
    metadata: {name: good-2}
    spec:
      <<: *dataset
      seed: 2
      storage: {uri: cil-data/learning/good-2}
  - apiVersion: cil.dev/v1alpha1
    kind: CILTrainingRun
    metadata: {name: good-counterfactual-2}
    spec:
      <<: *run
      datasets: [{name: good-2}]
      seed: 2
      storage: {uri: cil-data/learning/good-counterfactual-2}
  - apiVersion: cil.dev/v1alpha1
    kind: CILTrainingRun
    metadata: {name: good-cloning-2}
    spec:
      <<: *run
      objective: cloning
      datasets: [{name: good-2}]
      seed: 2
      storage: {uri: cil-data/learning/good-cloning-2}
