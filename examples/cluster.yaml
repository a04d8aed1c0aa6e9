# For a cluster. Change the bucket, and create the Secret `lab-s3` in the same namespace with the
# keys AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. For a store other than AWS, add `endpointUrl`.
apiVersion: cil.dev/v1alpha1
kind: CILDataset
metadata: {name: push}
spec:
  simulator: {name: metaworld}
  tasks: [push-v3, reach-v3]
  scenesPerTask: 30
  storage: {uri: "s3://lab/push", credentialsSecret: lab-s3}
  workers: {replicas: 2}
---
apiVersion: cil.dev/v1alpha1
kind: CILTrainingRun
metadata: {name: push}
spec:
  datasets: [{name: push}]
  epochs: 60
  storage: {uri: "s3://lab/runs/push", credentialsSecret: lab-s3}
  workers: {replicas: 2}
