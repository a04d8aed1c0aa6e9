# Run this here with `cil run job.yaml`. For a cluster, point both storage URIs at S3 and
# `kubectl apply -f job.yaml`. `cil validate job.yaml --json` shows every field and its default.
apiVersion: cil.dev/v1alpha1
kind: CILDataset
metadata:
  name: starter
spec:
  simulator:
    name: toy                 # a quick tabletop; metaworld has real physics
  tasks: [pick-and-place]     # with metaworld: push-v3, reach-v3, MT10...
  scenesPerTask: 300          # raise it later to add scenes, and give the run a new storage.uri
  maxFramesPerScene: 30       # decision points at which the simulator is snapshotted
  k: 8                        # actions tried from each snapshot
  storage:
    uri: cil-data/starter/dataset   # a folder, or s3://bucket/prefix
    # endpointUrl: https://s3.example.com   # for a store other than AWS
    # credentialsSecret: my-s3              # on a cluster; here, boto3's own credentials apply
  workers:
    replicas: 2               # Ray workers
---
apiVersion: cil.dev/v1alpha1
kind: CILTrainingRun
metadata:
  name: starter
spec:
  datasets:
    - name: starter           # waits for the dataset above
  objective: counterfactual   # or cloning, the baseline that only imitates the expert
  epochs: 40
  evaluation:
    episodesPerTask: 50       # held-out scenes, played by the policy and by the expert
  storage:
    uri: cil-data/starter/run
  workers:
    replicas: 1               # DDP ranks
