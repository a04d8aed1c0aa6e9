# LeRobot's ACT learns to push from pictures.
# Needs Python 3.12, pip install 'cil[lerobot]', and the dataset of examples/camera.yaml.
apiVersion: cil.dev/v1alpha1
kind: CILTrainingRun
metadata: {name: act}
spec:
  datasets: [{uri: cil-data/camera/dataset}]
  inputs: {cameras: [corner4], features: proprioception}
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
  steps: 1000
  learningRate: 0.0005
  sampler: {lanes: 32, window: 1}
  validation: {fraction: 0, checks: 1, episodesPerTask: 0}
  evaluation: {episodesPerTask: 30, maxSteps: 200}
  storage: {uri: cil-data/camera/act}
