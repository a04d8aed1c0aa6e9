# Generated from cil_runtime.api by `make crds`. Don't edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: ciltrainingruns.cil.dev
spec:
  group: cil.dev
  scope: Namespaced
  names:
    kind: CILTrainingRun
    listKind: CILTrainingRunList
    plural: ciltrainingruns
    singular: ciltrainingrun
    shortNames:
    - cilrun
    categories:
    - cil
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Phase
      type: string
      jsonPath: .status.phase
    - name: Reason
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
    - name: Progress
      type: string
      jsonPath: .status.progress
    - name: Left
      type: string
      jsonPath: .status.timeLeft
    - name: Success
      type: number
      jsonPath: .status.evaluation.successRate
    - name: Attempts
      type: integer
      jsonPath: .status.attempts
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
      priority: 1
    schema:
      openAPIV3Schema:
        type: object
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            properties:
              objective:
                enum:
                - counterfactual
                - cloning
                type: string
                default: counterfactual
                description: counterfactual learns from the scores; cloning is the baseline, which never
                  reads them.
                x-kubernetes-validations:
                - rule: self == oldSelf
                  message: 'can''t be changed: it decides what is stored. Make a new resource instead'
              algorithm:
                type: object
                properties:
                  name:
                    type: string
                    minLength: 1
                    maxLength: 253
                    description: counterfactual, cloning, an entry point of the group cil.algorithms,
                      or `module:Class`.
                  options:
                    type: object
                    default: {}
                    description: The algorithm's own settings, which it checks.
                    x-kubernetes-preserve-unknown-fields: true
                required:
                - name
                description: The learning rule, with options or of your own. Unset, the one that objective
                  names.
                x-kubernetes-validations:
                - rule: self == oldSelf
                  message: 'can''t be changed: it decides what is stored. Make a new resource instead'
              epochs:
                type: integer
                maximum: 100000
                minimum: 1
                default: 20
                description: Passes over the training scenes.
                x-kubernetes-validations:
                - rule: self == oldSelf
                  message: 'can''t be changed: it decides what is stored. Make a new resource instead'
              steps:
                type: integer
                maximum: 1000000000
                minimum: 1
                description: Optimiser steps to take, however many passes that makes. It takes the place
                  of epochs.
                x-kubernetes-validations:
                - rule: self == oldSelf
                  message: 'can''t be changed: it decides what is stored. Make a new resource instead'
              seed:
                type: integer
                maximum: 2147483647
                minimum: 0
                default: 0
                description: Decides the initial weights and the order of the data.
                x-kubernetes-validations:
                - rule: self == oldSelf
                  message: 'can''t be changed: it decides what is stored. Make a new resource instead'
              learningRate:
                type: number
                maximum: 10
                exclusiveMinimum: true
                default: 0.003
                description: The peak learning rate, which decays along a cosine.
                minimum: 0
                x-kubernetes-validations:
                - rule: self == oldSelf
                  message: 'can''t be changed: it decides what is stored. Make a new resource instead'
              weightDecay:
                type: number
                maximum: 10
                minimum: 0
                default: 0.01
                description: The weight decay, apart from the gradient as in AdamW.
                x-kubernetes-validations:
                - rule: self == oldSelf
                  message: 'can''t be changed: it decides what is stored. Make a new resource instead'
              maxGradientNorm:
                type: number
                maximum: 1000000.0
                exclusiveMinimum: true
                default: 1.0
                description: Gradients are scaled down to this norm.
                minimum: 0
                x-kubernetes-validations:
                - rule: self == oldSelf
                  message: 'can''t be changed: it decides what is stored. Make a new resource instead'
              gradientAccumulation:
                type: integer
                maximum: 4096
                minimum: 1
                description: Windows whose gradients are added up for one step. Unset, 1.
                x-kubernetes-validations:
                - rule: self == oldSelf
                  message: 'can''t be changed: it decides what is stored. Make a new resource instead'
              precision:
                enum:
                - float32
                - bfloat16
                type: string
                description: What the forward pass of training computes in. Weights stay float32. Unset,
                  float32.
                x-kubernetes-validations:
                - rule: self == oldSelf
                  message: 'can''t be changed: it decides what is stored. Make a new resource instead'
              criticAtOutcomes:
                type: boolean
                description: In a search, the critic also learns the return after every candidate. It
                  helps where an episode can end in failure. Unset, it learns along the trunk only.
                x-kubernetes-validations:
                - rule: self == oldSelf
                  message: 'can''t be changed: it decides what is stored. Make a new resource instead'
              logCritic:
                type: boolean
                description: The critic learns the logarithm of a score, so its errors are in proportion.
                  It helps where returns differ by orders of magnitude, as between solved and unsolved
                  tasks. Unset, false.
                x-kubernetes-validations:
                - rule: self == oldSelf
                  message: 'can''t be changed: it decides what is stored. Make a new resource instead'
              inputs:
                type: object
                properties:
                  cameras:
                    type: array
                    items:
                      type: string
                      maxLength: 64
                      pattern: ^[^ ](.*[^ ])?$
                    maxItems: 8
                    default: []
                    description: Cameras that all the datasets have.
                  features:
                    enum:
                    - all
                    - proprioception
                    - none
                    type: string
                    default: all
                    description: The whole state, only the features that the simulator calls proprioception,
                      or none.
                  instruction:
                    type: boolean
                    default: false
                    description: Give the scene's sentence in place of the task's name.
                description: What the actor is given. Unset, the whole state and the task's name.
                x-kubernetes-validations:
                - rule: self.cameras.all(a, self.cameras.exists_one(b, a == b))
                  message: each of cameras must have another name
                - rule: self.features != 'none' || size(self.cameras) > 0
                  message: 'features: none needs cameras'
                - rule: self == oldSelf
                  message: 'can''t be changed: it decides what is stored. Make a new resource instead'
              sampler:
                type: object
                properties:
                  lanes:
                    type: integer
                    maximum: 4096
                    minimum: 1
                    description: Scenes played side by side, over all ranks together. Unset, 8, or on
                      a GPU up to 512.
                  window:
                    type: integer
                    maximum: 2000
                    minimum: 1
                    default: 4
                    description: Frames of each lane in one step, and so the reach of back-propagation
                      through time.
                  balanceObjectives:
                    type: boolean
                    default: false
                    description: Give the actor, the critic and branch cloning equally many frames of
                      each scene.
                description: How frames are dealt into steps.
                default: {}
                x-kubernetes-validations:
                - rule: self == oldSelf
                  message: 'can''t be changed: it decides what is stored. Make a new resource instead'
              selection:
                type: object
                properties:
                  enabled:
                    type: boolean
                    default: true
                    description: Keep only the oracle and the most informative rows of each sign.
                  positive:
                    type: integer
                    maximum: 255
                    minimum: 0
                    description: Rows kept with a positive advantage. Unset, it follows from k.
                  negative:
                    type: integer
                    maximum: 255
                    minimum: 0
                    description: Rows kept with a negative advantage. Unset, it follows from k.
                description: Which rows of each group reach the loss.
                default: {}
                x-kubernetes-validations:
                - rule: self == oldSelf
                  message: 'can''t be changed: it decides what is stored. Make a new resource instead'
              model:
                type: object
                properties:
                  hidden:
                    type: integer
                    maximum: 8192
                    minimum: 4
                    default: 96
                    description: The width of the encoders and the GRU.
                  layers:
                    type: integer
                    maximum: 8
                    minimum: 1
                    default: 1
                    description: GRU layers.
                  beta:
                    enum:
                    - meanConcentration
                    - alphaBeta
                    type: string
                    default: meanConcentration
                    description: How the Beta distribution of each coordinate is parameterised.
                  quantiles:
                    type: integer
                    maximum: 255
                    minimum: 0
                    default: 0
                    description: An odd number of value quantiles, or 0 for none.
                  conditionedCritic:
                    type: boolean
                    default: false
                    description: Shift the critic by the trunk's noise, through a learned slope.
                  encoder:
                    type: object
                    properties:
                      name:
                        type: string
                        minLength: 1
                        maxLength: 253
                        description: camera, an entry point of the group cil.encoders, or an import path
                          `module:Class`.
                      options:
                        type: object
                        default: {}
                        description: The encoder's own settings.
                        x-kubernetes-preserve-unknown-fields: true
                    required:
                    - name
                    description: In front of gru or mlp. With spec.inputs, camera if unset.
                  name:
                    type: string
                    minLength: 1
                    maxLength: 253
                    description: mlp, gru, an entry point of the group cil.networks, or an import path.
                      Unset, mlp; but gru if the data needs memory or has a set of bodies, or if a field
                      above shapes it.
                  options:
                    type: object
                    description: The named network's own settings.
                    x-kubernetes-preserve-unknown-fields: true
                description: The network, or the shape of gru.
                x-kubernetes-validations:
                - rule: self.quantiles == 0 || self.quantiles % 2 == 1
                  message: quantiles must be odd, or 0
                - rule: has(self.name) || !has(self.options)
                  message: options needs name
                - rule: '!has(self.name) || ((!has(self.encoder) || self.name == ''mlp'') && self.hidden
                    == 96 && self.layers == 1 && self.beta == ''meanConcentration'' && self.quantiles
                    == 0 && !self.conditionedCritic)'
                  message: a network given by name takes only options, and mlp an encoder; the other fields
                    shape the default one
                - rule: self == oldSelf
                  message: 'can''t be changed: it decides what is stored. Make a new resource instead'
                default:
                  hidden: 96
                  layers: 1
                  beta: meanConcentration
                  quantiles: 0
                  conditionedCritic: false
              validation:
                type: object
                properties:
                  fraction:
                    type: number
                    maximum: 0.5
                    minimum: 0
                    default: 0.1
                    description: The share of each task's stored scenes that is kept out of training.
                  checks:
                    type: integer
                    maximum: 100
                    minimum: 1
                    default: 4
                    description: How many checkpoints are validated, evenly spaced and ending with the
                      last.
                  episodesPerTask:
                    type: integer
                    maximum: 100000
                    minimum: 0
                    default: 10
                    description: Validation scenes played in each check, at most evaluation's. With 0,
                      the loss decides.
                description: How a checkpoint is chosen.
                default: {}
                x-kubernetes-validations:
                - rule: self == oldSelf
                  message: 'can''t be changed: it decides what is stored. Make a new resource instead'
              evaluation:
                type: object
                properties:
                  episodesPerTask:
                    type: integer
                    maximum: 100000
                    minimum: 0
                    default: 50
                    description: Held-out scenes played for each task. 0 skips the evaluation.
                  maxSteps:
                    type: integer
                    maximum: 100000
                    minimum: 1
                    description: Simulator steps allowed in an episode. Unset, the simulator's own limit.
                  seed:
                    type: integer
                    maximum: 2147483647
                    minimum: 0
                    default: 0
                    description: Decides the held-out scenes. Runs that share it are compared on the same
                      ones.
                  successAtEnd:
                    type: boolean
                    description: Play every episode to its end, and count a success only if it holds there.
                      Unset, the first success ends an episode.
                description: The closed-loop test on held-out scenes.
                default: {}
                x-kubernetes-validations:
                - rule: self == oldSelf
                  message: 'can''t be changed: it decides what is stored. Make a new resource instead'
              suspend:
                type: boolean
                default: false
                description: Release the pods. Clearing it resumes from what is stored.
              retries:
                type: integer
                maximum: 100
                minimum: 0
                default: 3
                description: Further attempts after a failure. Evictions and preemptions don't count.
              deadlines:
                type: object
                properties:
                  startupSeconds:
                    type: integer
                    maximum: 2147483647
                    minimum: 1
                    default: 900
                    description: How long an attempt's pods may take to start working.
                  stallSeconds:
                    type: integer
                    maximum: 2147483647
                    minimum: 1
                    default: 900
                    description: How long an attempt may go without progress before it is retried.
                  totalSeconds:
                    type: integer
                    maximum: 2147483647
                    minimum: 1
                    description: How long all attempts together may take. Unset, there is no limit.
                description: Time limits on a cluster.
                default: {}
              pod:
                type: object
                properties:
                  image:
                    type: string
                    minLength: 1
                    maxLength: 1024
                    description: The runtime image. Unset, the one that the chart names.
                  imagePullPolicy:
                    enum:
                    - Always
                    - IfNotPresent
                    - Never
                    type: string
                    description: Unset, the one that the chart names.
                  imagePullSecrets:
                    type: array
                    items:
                      type: object
                      properties:
                        name:
                          type: string
                          maxLength: 253
                          description: The Secret's name.
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      required:
                      - name
                      description: A Secret in the resource's namespace.
                    maxItems: 32
                    default: []
                    description: Secrets for a private registry.
                  serviceAccountName:
                    type: string
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    description: An existing service account, as for workload identity. Unset, one is
                      made.
                  env:
                    type: array
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    maxItems: 256
                    default: []
                    description: Environment variables, as in a container.
                  volumes:
                    type: array
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    maxItems: 256
                    default: []
                    description: Volumes, as in a pod.
                  volumeMounts:
                    type: array
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    maxItems: 256
                    default: []
                    description: Where the volumes are mounted, as in a container.
                  labels:
                    type: object
                    default: {}
                    description: Labels for the pods.
                    additionalProperties:
                      type: string
                  annotations:
                    type: object
                    default: {}
                    description: Annotations for the pods.
                    additionalProperties:
                      type: string
                  nodeSelector:
                    type: object
                    default: {}
                    description: As in a pod.
                    additionalProperties:
                      type: string
                  tolerations:
                    type: array
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    maxItems: 256
                    default: []
                    description: As in a pod.
                  affinity:
                    type: object
                    description: As in a pod.
                    x-kubernetes-preserve-unknown-fields: true
                  priorityClassName:
                    type: string
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    description: As in a pod.
                  runtimeClassName:
                    type: string
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    description: As in a pod. GPUs need `nvidia` where that is not the nodes' default
                      runtime.
                  queueName:
                    type: string
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    description: The Kueue LocalQueue that admits the workload.
                  sharedMemory:
                    x-kubernetes-int-or-string: true
                    pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                    minimum: 0
                    description: The size of /dev/shm, such as 2Gi. Unset, only the memory limit bounds
                      it.
                description: Settings for every pod of the workload.
                default: {}
              datasets:
                type: array
                items:
                  type: object
                  properties:
                    endpointUrl:
                      type: string
                      maxLength: 1024
                      pattern: ^https?://[^/@ ]+(/[^ ]*)?$
                      description: The address of an S3-compatible store. Unset, AWS.
                    region:
                      type: string
                      minLength: 1
                      maxLength: 64
                      description: The bucket's region.
                    credentialsSecret:
                      type: string
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      description: A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. Unset, the
                        pod's own identity.
                    caFile:
                      type: string
                      minLength: 1
                      maxLength: 1024
                      description: The path of a PEM bundle that signs the store's certificate.
                    addressingStyle:
                      enum:
                      - auto
                      - path
                      - virtual
                      type: string
                      default: auto
                      description: Whether the bucket goes in the URL's path or in its host name.
                    uri:
                      type: string
                      minLength: 1
                      maxLength: 1024
                      pattern: ^(s3://[A-Za-z0-9][-A-Za-z0-9._]*(/.*)?|file:///.*|[^:]+|[^:]*/[^:]*:.*)$
                      description: Where it is stored, if no resource stands for it.
                    name:
                      type: string
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      description: A CILDataset in this namespace, to wait for. Its own storage settings
                        apply.
                  description: A dataset, by its resource's name or by its location.
                  x-kubernetes-validations:
                  - rule: has(self.name) != has(self.uri)
                    message: give exactly one of name and uri
                  - rule: has(self.uri) || !(has(self.endpointUrl) || has(self.region) || has(self.credentialsSecret)
                      || has(self.caFile))
                    message: endpointUrl, region, credentialsSecret and caFile need uri; a named resource
                      has its own
                minItems: 1
                maxItems: 64
                description: The datasets to learn from, as they stand when the run first starts. Their
                  number and order, and each name or uri, are fixed.
                x-kubernetes-validations:
                - rule: 'self.map(item, has(item.name) ? item.name : '''') == oldSelf.map(item, has(item.name)
                    ? item.name : '''')'
                  message: 'each name can''t be changed: it decides what is stored. Make a new resource
                    instead'
                - rule: 'self.map(item, has(item.uri) ? item.uri : '''') == oldSelf.map(item, has(item.uri)
                    ? item.uri : '''')'
                  message: 'each uri can''t be changed: it decides what is stored. Make a new resource
                    instead'
              initFrom:
                type: object
                properties:
                  endpointUrl:
                    type: string
                    maxLength: 1024
                    pattern: ^https?://[^/@ ]+(/[^ ]*)?$
                    description: The address of an S3-compatible store. Unset, AWS.
                  region:
                    type: string
                    minLength: 1
                    maxLength: 64
                    description: The bucket's region.
                  credentialsSecret:
                    type: string
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    description: A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. Unset, the
                      pod's own identity.
                  caFile:
                    type: string
                    minLength: 1
                    maxLength: 1024
                    description: The path of a PEM bundle that signs the store's certificate.
                  addressingStyle:
                    enum:
                    - auto
                    - path
                    - virtual
                    type: string
                    default: auto
                    description: Whether the bucket goes in the URL's path or in its host name.
                  uri:
                    type: string
                    minLength: 1
                    maxLength: 1024
                    pattern: ^(s3://[A-Za-z0-9][-A-Za-z0-9._]*(/.*)?|file:///.*|[^:]+|[^:]*/[^:]*:.*)$
                    description: Where it is stored, if no resource stands for it.
                    x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: 'can''t be changed: it decides what is stored. Make a new resource instead'
                  trainingRun:
                    type: string
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    description: A CILTrainingRun in this namespace, to wait for. Its own storage settings
                      apply.
                    x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: 'can''t be changed: it decides what is stored. Make a new resource instead'
                description: An earlier run whose weights this one starts from. Leave out `model` to use
                  its network.
                x-kubernetes-validations:
                - rule: has(self.trainingRun) != has(self.uri)
                  message: give exactly one of trainingRun and uri
                - rule: has(self.uri) || !(has(self.endpointUrl) || has(self.region) || has(self.credentialsSecret)
                    || has(self.caFile))
                  message: endpointUrl, region, credentialsSecret and caFile need uri; a named resource
                    has its own
                - rule: has(self.trainingRun) == has(oldSelf.trainingRun)
                  message: 'trainingRun can''t be changed: it decides what is stored. Make a new resource
                    instead'
                - rule: has(self.uri) == has(oldSelf.uri)
                  message: 'uri can''t be changed: it decides what is stored. Make a new resource instead'
              checkpoints:
                type: object
                properties:
                  everySteps:
                    type: integer
                    maximum: 10000000
                    minimum: 1
                    default: 200
                    description: Steps between checkpoints. One is also written on SIGTERM.
                  keep:
                    type: integer
                    maximum: 1000
                    minimum: 1
                    default: 2
                    description: How many of the latest checkpoints are kept.
                description: How often the run is saved.
                default: {}
              storage:
                type: object
                properties:
                  endpointUrl:
                    type: string
                    maxLength: 1024
                    pattern: ^https?://[^/@ ]+(/[^ ]*)?$
                    description: The address of an S3-compatible store. Unset, AWS.
                  region:
                    type: string
                    minLength: 1
                    maxLength: 64
                    description: The bucket's region.
                  credentialsSecret:
                    type: string
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    description: A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. Unset, the
                      pod's own identity.
                  caFile:
                    type: string
                    minLength: 1
                    maxLength: 1024
                    description: The path of a PEM bundle that signs the store's certificate.
                  addressingStyle:
                    enum:
                    - auto
                    - path
                    - virtual
                    type: string
                    default: auto
                    description: Whether the bucket goes in the URL's path or in its host name.
                  uri:
                    type: string
                    minLength: 1
                    maxLength: 1024
                    description: s3://bucket/prefix, file:///path or a path.
                    pattern: ^(s3://[A-Za-z0-9][-A-Za-z0-9._]*(/.*)?|file:///.*|[^:]+|[^:]*/[^:]*:.*)$
                    x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: 'can''t be changed: it decides what is stored. Make a new resource instead'
                required:
                - uri
                description: Where the checkpoints, the policy and the evaluation go.
              workers:
                type: object
                properties:
                  replicas:
                    type: integer
                    maximum: 1024
                    minimum: 1
                    default: 1
                    description: Training pods. `cil run` starts all their processes on this machine.
                  processesPerPod:
                    type: integer
                    maximum: 64
                    minimum: 1
                    description: Ranks in each pod. Unset, one for each GPU, or one.
                  resources:
                    type: object
                    properties:
                      requests:
                        type: object
                        default: {}
                        description: What the scheduler reserves, such as cpu and memory.
                        additionalProperties:
                          x-kubernetes-int-or-string: true
                          pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                          minimum: 0
                      limits:
                        type: object
                        default: {}
                        description: The most it may use. GPUs go here, as nvidia.com/gpu.
                        additionalProperties:
                          x-kubernetes-int-or-string: true
                          pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                          minimum: 0
                    description: Each pod's resources. With GPUs, training uses CUDA and NCCL.
                    default: {}
                  cacheMegabytes:
                    type: integer
                    maximum: 1000000
                    minimum: 1
                    default: 256
                    description: The memory that each rank may spend on decoded scenes, in millions of
                      bytes.
                  compile:
                    type: boolean
                    description: Train through torch.compile, which needs a C++ compiler in the image.
                description: The ranks that train.
                default: {}
              tracking:
                type: object
                properties:
                  mlflow:
                    type: object
                    properties:
                      uri:
                        type: string
                        maxLength: 1024
                        description: The server's address.
                        pattern: ^https?://[^/@?# ]+(/[^?# ]*)?$
                      experiment:
                        type: string
                        minLength: 1
                        maxLength: 128
                        default: cil
                        description: It is created if it doesn't exist.
                    required:
                    - uri
                    description: Credentials come from MLflow's own variables, such as MLFLOW_TRACKING_TOKEN.
                  wandb:
                    type: object
                    properties:
                      project:
                        type: string
                        minLength: 1
                        maxLength: 128
                        default: cil
                        description: It is created if it doesn't exist.
                      entity:
                        type: string
                        minLength: 1
                        maxLength: 128
                        description: The user or team. Unset, the API key's default.
                      uri:
                        type: string
                        maxLength: 1024
                        pattern: ^https?://[^/@?# ]+(/[^?# ]*)?$
                        description: The address of your own server. Unset, W&B's cloud.
                    description: The key comes from the variable WANDB_API_KEY.
                description: Also send the curves to MLflow or to Weights & Biases, while the run trains.
              backend:
                enum:
                - PyTorchJob
                - TrainJob
                type: string
                description: The kind of job that runs each attempt on a cluster. Unset, the one that
                  the chart names.
            required:
            - datasets
            - storage
            description: What to learn from, how, and where to store the result.
            x-kubernetes-validations:
            - rule: self.objective != 'cloning' || !has(self.algorithm) || self.algorithm.name == 'cloning'
              message: 'objective: cloning and algorithm name different rules; leave objective out'
            - rule: has(self.algorithm) == has(oldSelf.algorithm)
              message: 'algorithm can''t be changed: it decides what is stored. Make a new resource instead'
            - rule: has(self.steps) == has(oldSelf.steps)
              message: 'steps can''t be changed: it decides what is stored. Make a new resource instead'
            - rule: has(self.gradientAccumulation) == has(oldSelf.gradientAccumulation)
              message: 'gradientAccumulation can''t be changed: it decides what is stored. Make a new
                resource instead'
            - rule: has(self.precision) == has(oldSelf.precision)
              message: 'precision can''t be changed: it decides what is stored. Make a new resource instead'
            - rule: has(self.criticAtOutcomes) == has(oldSelf.criticAtOutcomes)
              message: 'criticAtOutcomes can''t be changed: it decides what is stored. Make a new resource
                instead'
            - rule: has(self.logCritic) == has(oldSelf.logCritic)
              message: 'logCritic can''t be changed: it decides what is stored. Make a new resource instead'
            - rule: has(self.inputs) == has(oldSelf.inputs)
              message: 'inputs can''t be changed: it decides what is stored. Make a new resource instead'
            - rule: has(self.initFrom) == has(oldSelf.initFrom)
              message: 'initFrom can''t be changed: it decides what is stored. Make a new resource instead'
          status:
            type: object
            properties:
              phase:
                description: Pending, Running, Suspended, Succeeded or Failed.
                enum:
                - Pending
                - Running
                - Suspended
                - Succeeded
                - Failed
                type: string
              conditions:
                type: array
                items:
                  type: object
                  properties:
                    type:
                      type: string
                      description: Ready (finished), Reconciling (under way) or Stalled (needs a person).
                    status:
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                      description: Whether it holds.
                    reason:
                      type: string
                      description: The cause, in one word.
                    message:
                      type: string
                      default: ''
                      description: The cause, in a sentence.
                    lastTransitionTime:
                      type: string
                      format: date-time
                      description: When status last changed.
                    observedGeneration:
                      type: integer
                      description: The generation of the spec that this describes.
                  required:
                  - type
                  - status
                  - reason
                  - lastTransitionTime
                  description: A kstatus condition.
                description: kstatus conditions. Ready means finished.
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
              observedGeneration:
                type: integer
                description: The generation of the spec that this status describes.
              attempts:
                type: integer
                description: Attempts started so far.
              failures:
                type: integer
                description: Attempts that failed so far. Evictions, preemptions, suspensions and edits
                  don't count.
              retriesUsed:
                type: integer
                description: Internal. Failures that were retried since the resource was created or last
                  reopened.
              nextAttemptAt:
                type: string
                format: date-time
                description: When the back-off after a failure ends.
              activeSeconds:
                type: integer
                description: Internal. Time counted against the total deadline, before the attempt under
                  way.
              startingSeconds:
                type: integer
                description: Internal. Time counted against the start-up deadline, before the latest admission.
              retryToken:
                type: string
                description: Internal. The last value of the cil.dev/retry annotation that was acted on.
              latestAttempt:
                type: object
                properties:
                  child:
                    type: string
                    description: The name of its RayJob, PyTorchJob or TrainJob.
                  backend:
                    type: string
                    description: Internal. The child's kind. Absent, a dataset's RayJob or a run's PyTorchJob.
                  admittedAt:
                    type: string
                    format: date-time
                    description: Since when it may run. Absent while it is queued.
                  endedAt:
                    type: string
                    format: date-time
                    description: When it ended.
                  specDigest:
                    type: string
                    description: Internal. A hash of the settings that it was started with.
                  generation:
                    type: integer
                    description: Internal. The generation of the spec that it was started from.
                  scenesPerTask:
                    type: integer
                    description: Internal. The size that a dataset's attempt was asked to reach.
                  progressedAt:
                    type: string
                    format: date-time
                    description: Internal. When its work last moved forward. Absent until its first report.
                  progressMark:
                    type: string
                    description: Internal. How its report last marked progress, kept to notice the next
                      change.
                  preempted:
                    type: boolean
                    description: Internal. Its queue has taken it back, and it has yet to start again.
                  ignoredHeartbeat:
                    type: string
                    description: Internal. The heartbeat of a report that was left over when its queue
                      took it back.
                  podsDigest:
                    type: string
                    description: Internal. A hash of the pods that it can't do without, to notice that
                      one was replaced.
                  troubledAt:
                    type: string
                    format: date-time
                    description: Internal. When it was first seen failing, while its pods have yet to
                      show why.
                  releaseAt:
                    type: string
                    format: date-time
                    description: Internal. When any of its pods that still run are removed.
                required:
                - child
                - specDigest
                - generation
                description: The latest attempt. Here and elsewhere, a field marked Internal may change
                  in any release.
              errors:
                type: array
                items:
                  type: object
                  properties:
                    reason:
                      type: string
                      description: The cause, in one word.
                    message:
                      type: string
                      description: The cause, in a sentence.
                    attempt:
                      type: integer
                      description: The attempt's number.
                    time:
                      type: string
                      format: date-time
                      description: When it ended.
                  required:
                  - reason
                  - message
                  - attempt
                  - time
                  description: Why an attempt failed or was cut short.
                description: The first error and the latest ones.
              outcome:
                type: object
                properties:
                  reason:
                    type: string
                    description: The cause, in one word.
                  message:
                    type: string
                    description: The cause, in a sentence.
                required:
                - reason
                - message
                description: How the work ended. Absent until it has succeeded or failed for good.
              progress:
                type: string
                description: The share of the work that is done, such as 40%.
              progressRatio:
                type: number
                maximum: 1
                minimum: 0
                description: The same share, unrounded, from 0 to 1.
              timeLeft:
                type: string
                description: An estimate from the pace so far.
              counters:
                type: object
                description: Work done over all attempts, by metric name.
                additionalProperties:
                  type: number
              gauges:
                type: object
                description: The latest readings, by metric name.
                additionalProperties:
                  type: number
              step:
                type: integer
                maximum: 9007199254740992
                minimum: 0
                description: Optimiser steps taken.
              epoch:
                type: integer
                maximum: 9007199254740992
                minimum: 0
                description: Epochs finished.
              loss:
                type: number
                description: The latest training loss.
              policyUri:
                type: string
                maxLength: 2048
                description: The exported policy.
              exportedStep:
                type: integer
                maximum: 9007199254740992
                minimum: 0
                description: The step whose weights are the policy's, as chosen on validation scenes.
              weightsDigest:
                type: string
                maxLength: 2048
                description: A hash of the exported policy's weights.
              validation:
                type: object
                properties:
                  episodes:
                    type: integer
                    maximum: 9007199254740992
                    minimum: 0
                    description: Episodes played.
                  meanReturn:
                    type: number
                    description: The mean summed reward. A success earns its reward for the rest of the
                      episode.
                  successRate:
                    type: number
                    maximum: 1
                    minimum: 0
                    description: The share of episodes that succeeded. Absent if the simulator has no
                      success signal.
                  successInterval:
                    type: array
                    items:
                      type: number
                      maximum: 1
                      minimum: 0
                    minItems: 2
                    maxItems: 2
                    description: The 95% Wilson interval of successRate.
                  meanStepsToSuccess:
                    type: number
                    description: Simulator steps, over the episodes that succeeded.
                  expertSuccessRate:
                    type: number
                    maximum: 1
                    minimum: 0
                    description: The expert's rate on the same scenes. Absent if there is no expert.
                  expertSuccessInterval:
                    type: array
                    items:
                      type: number
                      maximum: 1
                      minimum: 0
                    minItems: 2
                    maxItems: 2
                    description: The 95% Wilson interval of expertSuccessRate.
                  oneStart:
                    type: boolean
                    description: Every scene of the task is the same, so these are repeats of an episode
                      that training saw.
                required:
                - episodes
                - meanReturn
                description: The exported policy's performance on the validation scenes, which it was
                  chosen on.
              evaluation:
                type: object
                properties:
                  episodes:
                    type: integer
                    maximum: 9007199254740992
                    minimum: 0
                    description: Episodes played.
                  meanReturn:
                    type: number
                    description: The mean summed reward. A success earns its reward for the rest of the
                      episode.
                  successRate:
                    type: number
                    maximum: 1
                    minimum: 0
                    description: The share of episodes that succeeded. Absent if the simulator has no
                      success signal.
                  successInterval:
                    type: array
                    items:
                      type: number
                      maximum: 1
                      minimum: 0
                    minItems: 2
                    maxItems: 2
                    description: The 95% Wilson interval of successRate.
                  meanStepsToSuccess:
                    type: number
                    description: Simulator steps, over the episodes that succeeded.
                  expertSuccessRate:
                    type: number
                    maximum: 1
                    minimum: 0
                    description: The expert's rate on the same scenes. Absent if there is no expert.
                  expertSuccessInterval:
                    type: array
                    items:
                      type: number
                      maximum: 1
                      minimum: 0
                    minItems: 2
                    maxItems: 2
                    description: The 95% Wilson interval of expertSuccessRate.
                  oneStart:
                    type: boolean
                    description: Every scene of the task is the same, so these are repeats of an episode
                      that training saw.
                  tasks:
                    type: object
                    maxProperties: 256
                    default: {}
                    description: The same figures for each task.
                    additionalProperties:
                      type: object
                      properties:
                        episodes:
                          type: integer
                          maximum: 9007199254740992
                          minimum: 0
                          description: Episodes played.
                        meanReturn:
                          type: number
                          description: The mean summed reward. A success earns its reward for the rest
                            of the episode.
                        successRate:
                          type: number
                          maximum: 1
                          minimum: 0
                          description: The share of episodes that succeeded. Absent if the simulator has
                            no success signal.
                        successInterval:
                          type: array
                          items:
                            type: number
                            maximum: 1
                            minimum: 0
                          minItems: 2
                          maxItems: 2
                          description: The 95% Wilson interval of successRate.
                        meanStepsToSuccess:
                          type: number
                          description: Simulator steps, over the episodes that succeeded.
                        expertSuccessRate:
                          type: number
                          maximum: 1
                          minimum: 0
                          description: The expert's rate on the same scenes. Absent if there is no expert.
                        expertSuccessInterval:
                          type: array
                          items:
                            type: number
                            maximum: 1
                            minimum: 0
                          minItems: 2
                          maxItems: 2
                          description: The 95% Wilson interval of expertSuccessRate.
                        oneStart:
                          type: boolean
                          description: Every scene of the task is the same, so these are repeats of an
                            episode that training saw.
                      required:
                      - episodes
                      - meanReturn
                      description: Closed-loop performance on held-out scenes.
                  stale:
                    type: string
                    maxLength: 2048
                    description: Why these stored figures may no longer hold. cil evaluate measures them
                      as things are now.
                required:
                - episodes
                - meanReturn
                description: Closed-loop performance on held-out scenes.
            description: What has become of the run.
        required:
        - spec
        description: A recurrent policy trained on counterfactual datasets, and its evaluation.
