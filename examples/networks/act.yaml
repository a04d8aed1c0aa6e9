# LeRobot's ACT learns to open a drawer from pictures. The second run is the same with no camera.
# Needs Python 3.12 and pip install 'cil[lerobot]'.
apiVersion: v1
kind: List
items:
  - apiVersion: cil.dev/v1alpha1
    kind: CILDataset
    metadata: {name: drawer}
    spec:
      simulator: {name: metaworld}
      tasks: [drawer-open-v3]
      scenesPerTask: 100
      k: 1
      trunkNoise: 0.15
      cameras: [{name: behindGripper, size: 64}]
      storage: {uri: cil-data/act/dataset}
      workers: {replicas: 2}
  - apiVersion: cil.dev/v1alpha1
    kind: CILTrainingRun
    metadata: {name: act}
    spec:
      <<: &run
        datasets: [{name: drawer}]
        objective: cloning
        model:
          name: act
          options:
            dim_model: 128
            dim_feedforward: 256
            n_encoder_layers: 2
            use_vae: false
            pre_norm: true
            dropout: 0
            chunk_size: 4
            n_action_steps: 1
        steps: 700
        learningRate: 0.0005
        sampler: {lanes: 32, window: 1}
        validation: {fraction: 0, checks: 1, episodesPerTask: 0}
        evaluation: {episodesPerTask: 40, maxSteps: 150}
        workers: {replicas: 1}
      inputs: {cameras: [behindGripper], features: proprioception}
      storage: {uri: cil-data/act/seeing}
  - apiVersion: cil.dev/v1alpha1
    kind: CILTrainingRun
    metadata: {name: act-blind}
    spec:
      <<: *run
      inputs: {features: proprioception}
      storage: {uri: cil-data/act/blind}
