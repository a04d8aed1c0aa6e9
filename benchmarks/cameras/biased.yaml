# The expert of ../learning/biased.yaml, whose sight is 2-3 cm off, teaches a camera policy.
apiVersion: v1
kind: List
items:
  - apiVersion: cil.dev/v1alpha1
    kind: CILDataset
    metadata: {name: biased}
    spec:
      simulator:
        name: metaworld
        options:
          expertBias: {object: [0.02, 0, 0], goal: [0.03, 0, 0]}
      tasks: [reach-v3, push-v3, pick-place-v3]
      scenesPerTask: 130
      maxFramesPerScene: 26
      k: 7
      candidates: {random: 0}
      cameras: [{name: corner4, size: 96}, {name: gripperPOV, size: 48}]
      outcomePictures: 0
      storage: {uri: cil-data/cameras/biased}
      workers: {replicas: 2}
  - apiVersion: cil.dev/v1alpha1
    kind: CILTrainingRun
    metadata: {name: biased-counterfactual}
    spec:
      <<: &run
        datasets: [{name: biased}]
        inputs: {cameras: [corner4, gripperPOV], features: proprioception}
        model: {name: mlp}
        steps: 3000
        sampler: {lanes: 64, window: 1}
        selection: {enabled: false}
        validation: {fraction: 0, checks: 1, episodesPerTask: 20}
        evaluation: {episodesPerTask: 50, maxSteps: 120}
      storage: {uri: cil-data/cameras/biased-counterfactual}
  - apiVersion: cil.dev/v1alpha1
    kind: CILTrainingRun
    metadata: {name: biased-cloning}
    spec:
      <<: *run
      objective: cloning
      storage: {uri: cil-data/cameras/biased-cloning}
