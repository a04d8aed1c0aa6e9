# One policy for MT50 from the corner camera alone, by a loop's defaults: DAgger with Meta-World's
# experts. benchmarks.camera_tiers runs this, and cloning beside it.
apiVersion: cil.dev/v1alpha1
kind: CILLoop
metadata: {name: mt50-camera}
spec:
  rounds: 3
  dataset:
    simulator: {name: metaworld}
    tasks: [MT50]
    cameras: [{name: corner4, size: 96}]
  training:
    workers: {cacheMegabytes: 2048}
  storage: {uri: cil-data/loops/mt50-camera}
