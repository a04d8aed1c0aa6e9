# Generated from cil_runtime.api by `make crds`. Don't edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: cilloops.cil.dev
spec:
  group: cil.dev
  scope: Namespaced
  names:
    kind: CILLoop
    listKind: CILLoopList
    plural: cilloops
    singular: cilloop
    shortNames:
    - cill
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
    - name: Round
      type: integer
      jsonPath: .status.round
    - name: Best
      type: integer
      jsonPath: .status.bestRound
    - name: Return
      type: number
      jsonPath: .status.validation.meanReturn
    - name: Success
      type: number
      jsonPath: .status.validation.successRate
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
              rounds:
                type: integer
                maximum: 999
                minimum: 1
                description: How many rounds to play. Raise it later, and only the new ones are played.
                  Optional if stopAt has a budget of simulatorSteps or seconds.
                x-kubernetes-validations:
                - rule: self >= oldSelf
                  message: can only be raised
              seed:
                type: integer
                maximum: 2147483647
                minimum: 0
                description: Decides the scenes, the candidates and the initial weights. Unset, 0.
                x-kubernetes-validations:
                - rule: self == oldSelf
                  message: 'can''t be changed: it decides what is stored. Make a new resource instead'
              dataset:
                type: object
                properties:
                  simulator:
                    type: object
                    properties:
                      name:
                        type: string
                        minLength: 1
                        maxLength: 253
                        description: toy, metaworld, gymnasium, a plug-in's entry point, or an import
                          path `module:Class`.
                      options:
                        type: object
                        description: The simulator's own settings, which it checks.
                        x-kubernetes-preserve-unknown-fields: true
                    required:
                    - name
                    description: Which simulator plays the scenes. Demonstrations and a source can do
                      without one.
                    x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: 'can''t be changed: it decides what is stored. Make a new resource instead'
                  tasks:
                    type: array
                    items:
                      type: string
                      minLength: 1
                      maxLength: 128
                    minItems: 1
                    maxItems: 256
                    description: The simulator's task names. For metaworld, MT10 and MT50 expand. Required
                      with a simulator.
                    x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: 'can''t be changed: it decides what is stored. Make a new resource instead'
                  maxFramesPerScene:
                    type: integer
                    maximum: 2000
                    minimum: 1
                    description: The most decision points in a scene. 1 gives independent states.
                    x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: 'can''t be changed: it decides what is stored. Make a new resource instead'
                  k:
                    type: integer
                    maximum: 256
                    minimum: 1
                    description: Candidate actions tried from each snapshot, the oracle included. 1 gives
                      a labelled trunk with no branches and no continuation.
                    x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: 'can''t be changed: it decides what is stored. Make a new resource instead'
                  seed:
                    type: integer
                    maximum: 2147483647
                    minimum: 0
                    description: Decides the scenes and the candidates.
                    x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: 'can''t be changed: it decides what is stored. Make a new resource instead'
                  trunkNoise:
                    type: number
                    maximum: 2
                    minimum: 0
                    description: The standard deviation of the noise on the trunk's actions. Unused without
                      an expert.
                    x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: 'can''t be changed: it decides what is stored. Make a new resource instead'
                  continuation:
                    type: integer
                    maximum: 200
                    minimum: 0
                    description: Further decisions played after a candidate, whose rewards add to its
                      score.
                    x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: 'can''t be changed: it decides what is stored. Make a new resource instead'
                  candidates:
                    type: object
                    properties:
                      nearMiss:
                        type: number
                        maximum: 1000
                        minimum: 0
                        description: Mirrored pairs around the action of whoever drives the trunk.
                      wrongChoice:
                        type: number
                        maximum: 1000
                        minimum: 0
                        description: Another kind of action, or another object.
                      random:
                        type: number
                        maximum: 1000
                        minimum: 0
                        description: Uniform over all actions.
                      noOp:
                        type: number
                        maximum: 1000
                        minimum: 0
                        description: Doing nothing.
                      policy:
                        type: number
                        maximum: 1000
                        minimum: 0
                        description: The driving policy's own proposals. Above 0, it needs spec.policy.
                      spread:
                        type: number
                        maximum: 2
                        exclusiveMinimum: true
                        description: The standard deviation of a near miss, on coordinates in [-1, 1].
                        minimum: 0
                    description: The relative share of each type of candidate.
                    x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: 'can''t be changed: it decides what is stored. Make a new resource instead'
                  discount:
                    type: number
                    exclusiveMaximum: true
                    exclusiveMinimum: true
                    description: 'Makes a score a whole return: discounted by this for each decision,
                      and ended by the critic of spec.policy. Unset, a score is the plain sum of the branch''s
                      rewards.'
                    minimum: 0
                    maximum: 1
                    x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: 'can''t be changed: it decides what is stored. Make a new resource instead'
                  trunk:
                    enum:
                    - best
                    - policy
                    type: string
                    description: 'What the trunk follows where a policy drives and there is no expert:
                      each group''s best candidate, or the policy''s own action. Unset, the best.'
                    x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: 'can''t be changed: it decides what is stored. Make a new resource instead'
                  cameras:
                    type: array
                    items:
                      type: object
                      properties:
                        name:
                          type: string
                          maxLength: 64
                          description: One of the simulator's cameras. Every simulator that can draw has
                            `default`.
                          pattern: ^[^ ](.*[^ ])?$
                        size:
                          type: integer
                          maximum: 1024
                          minimum: 16
                          default: 96
                          description: The pictures' width and height, in pixels.
                      required:
                      - name
                      description: A point of view from which pictures are stored.
                    minItems: 1
                    maxItems: 8
                    description: Store pictures of each frame, and of some of its outcomes, from these
                      cameras.
                    x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: 'can''t be changed: it decides what is stored. Make a new resource instead'
                  outcomePictures:
                    type: integer
                    maximum: 256
                    minimum: 0
                    description: How many of each group's outcomes are pictured. Unset, up to 3 if an
                      expert labels them.
                    x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: 'can''t be changed: it decides what is stored. Make a new resource instead'
                  retries:
                    type: integer
                    maximum: 100
                    minimum: 0
                    description: Further attempts after a failure. Evictions and preemptions don't count.
                  deadlines:
                    type: object
                    properties:
                      startupSeconds:
                        type: integer
                        maximum: 2147483647
                        minimum: 1
                        description: How long an attempt's pods may take to start working.
                      stallSeconds:
                        type: integer
                        maximum: 2147483647
                        minimum: 1
                        description: How long an attempt may go without progress before it is retried.
                      totalSeconds:
                        type: integer
                        maximum: 2147483647
                        minimum: 1
                        description: How long all attempts together may take. Unset, there is no limit.
                    description: Time limits on a cluster.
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
                        description: Secrets for a private registry.
                      serviceAccountName:
                        type: string
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        description: An existing service account, as for workload identity. Unset, one
                          is made.
                      env:
                        type: array
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                        description: Environment variables, as in a container.
                      volumes:
                        type: array
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                        description: Volumes, as in a pod.
                      volumeMounts:
                        type: array
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                        description: Where the volumes are mounted, as in a container.
                      labels:
                        type: object
                        description: Labels for the pods.
                        additionalProperties:
                          type: string
                      annotations:
                        type: object
                        description: Annotations for the pods.
                        additionalProperties:
                          type: string
                      nodeSelector:
                        type: object
                        description: As in a pod.
                        additionalProperties:
                          type: string
                      tolerations:
                        type: array
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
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
                  scenesPerTask:
                    type: integer
                    maximum: 1000000
                    minimum: 1
                    description: Scenes of each task. Raise it later, and only the new ones are simulated.
                      Optional only with demonstrations or a source, of which it takes the first so many.
                    x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: 'can''t be changed: it decides what is stored. Make a new resource instead'
                  demonstrations:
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
                        description: A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. Unset,
                          the pod's own identity.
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
                        description: Whether the bucket goes in the URL's path or in its host name.
                      uri:
                        type: string
                        minLength: 1
                        maxLength: 1024
                        description: s3://bucket/prefix, file:///path or a path.
                        pattern: ^(s3://[A-Za-z0-9][-A-Za-z0-9._]*(/.*)?|file:///.*|[^:]+|[^:]*/[^:]*:.*)$
                      subset:
                        type: string
                        minLength: 1
                        maxLength: 253
                        description: 'The episodes of an HDF5 file: a name in its mask/, or all. Unset,
                          train if it has that.'
                      branch:
                        type: boolean
                        description: Simulate scenes that start at the recorded frames, in place of importing
                          those.
                      observationKeys:
                        type: array
                        items:
                          type: string
                          minLength: 1
                          maxLength: 253
                        minItems: 1
                        maxItems: 64
                        description: The keys whose values, joined in this order, are an observation.
                      actionKey:
                        type: string
                        minLength: 1
                        maxLength: 253
                        description: The key of the actions. Unset, action or actions.
                      actionRange:
                        type: object
                        properties:
                          low:
                            type: array
                            items:
                              type: number
                              maximum: 1000000000000.0
                              minimum: -1000000000000.0
                            minItems: 1
                            maxItems: 1024
                            description: One number for each column, or one for all.
                          high:
                            type: array
                            items:
                              type: number
                              maximum: 1000000000000.0
                              minimum: -1000000000000.0
                            minItems: 1
                            maxItems: 1024
                            description: As many numbers as low, each above its own.
                        required:
                        - low
                        - high
                        description: Unset, the simulator's, or without one, what the recorded actions
                          span.
                      clipActions:
                        type: boolean
                        description: Clip actions that lie beyond their range, where they would be refused.
                      framesPerDecision:
                        type: integer
                        maximum: 1000
                        minimum: 1
                        description: How many recorded frames make one decision, whose action is their
                          mean.
                      tasks:
                        type: object
                        maxProperties: 4096
                        description: The task of each recorded sentence, where there are several tasks.
                        additionalProperties:
                          type: string
                          minLength: 1
                          maxLength: 128
                    required:
                    - uri
                    description: Recorded episodes to import in place of simulating any, or to branch
                      from.
                    x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: 'can''t be changed: it decides what is stored. Make a new resource instead'
                  teacher:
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
                        description: A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. Unset,
                          the pod's own identity.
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
                        description: Whether the bucket goes in the URL's path or in its host name.
                      uri:
                        type: string
                        minLength: 1
                        maxLength: 1024
                        pattern: ^(s3://[A-Za-z0-9][-A-Za-z0-9._]*(/.*)?|file:///.*|[^:]+|[^:]*/[^:]*:.*)$
                        description: Where it is stored, if no resource stands for it.
                      trainingRun:
                        type: string
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        description: A CILTrainingRun in this namespace, to wait for. Its own storage
                          settings apply.
                    description: A trained policy that takes the expert's place in everything, labels
                      included.
                    x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: 'can''t be changed: it decides what is stored. Make a new resource instead'
                  sceneTimeoutSeconds:
                    type: integer
                    maximum: 2147483647
                    minimum: 1
                    description: How long one scene may take before the simulator counts as hung.
                  storage:
                    type: object
                    properties:
                      scenesPerShard:
                        type: integer
                        maximum: 10000
                        minimum: 1
                        description: The most scenes in one Parquet file, which is the work that a lost
                          worker costs. Unset, 32, or fewer where that gives every worker a shard; for
                          demonstrations, 10.
                    description: Where the shards and manifests go.
                  workers:
                    type: object
                    properties:
                      replicas:
                        type: integer
                        maximum: 1024
                        minimum: 1
                        description: Worker pods; under `cil run`, worker processes.
                      minReplicas:
                        type: integer
                        maximum: 1024
                        minimum: 0
                        description: With maxReplicas, the fewest pods that Ray's autoscaler keeps. Unset,
                          replicas.
                      maxReplicas:
                        type: integer
                        maximum: 1024
                        minimum: 1
                        description: Turns on Ray's autoscaler, which may add pods up to this number.
                      resources:
                        type: object
                        properties:
                          requests:
                            type: object
                            description: What the scheduler reserves, such as cpu and memory.
                            additionalProperties:
                              x-kubernetes-int-or-string: true
                              pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                              minimum: 0
                          limits:
                            type: object
                            description: The most it may use. GPUs go here, as nvidia.com/gpu.
                            additionalProperties:
                              x-kubernetes-int-or-string: true
                              pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                              minimum: 0
                        description: Each worker pod's resources. It runs one simulator for each CPU.
                    description: The Ray workers that simulate.
                  head:
                    type: object
                    properties:
                      resources:
                        type: object
                        properties:
                          requests:
                            type: object
                            description: What the scheduler reserves, such as cpu and memory.
                            additionalProperties:
                              x-kubernetes-int-or-string: true
                              pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                              minimum: 0
                          limits:
                            type: object
                            description: The most it may use. GPUs go here, as nvidia.com/gpu.
                            additionalProperties:
                              x-kubernetes-int-or-string: true
                              pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                              minimum: 0
                        description: Its resources. One that is named in neither requests nor limits is
                          as the chart says.
                    description: The Ray head, on a cluster.
                required:
                - simulator
                - tasks
                description: Fields of each round's CILDataset. The recipe fills in the rest.
                x-kubernetes-validations:
                - rule: has(self.maxFramesPerScene) == has(oldSelf.maxFramesPerScene)
                  message: 'maxFramesPerScene can''t be changed: it decides what is stored. Make a new
                    resource instead'
                - rule: has(self.k) == has(oldSelf.k)
                  message: 'k can''t be changed: it decides what is stored. Make a new resource instead'
                - rule: has(self.seed) == has(oldSelf.seed)
                  message: 'seed can''t be changed: it decides what is stored. Make a new resource instead'
                - rule: has(self.trunkNoise) == has(oldSelf.trunkNoise)
                  message: 'trunkNoise can''t be changed: it decides what is stored. Make a new resource
                    instead'
                - rule: has(self.continuation) == has(oldSelf.continuation)
                  message: 'continuation can''t be changed: it decides what is stored. Make a new resource
                    instead'
                - rule: has(self.candidates) == has(oldSelf.candidates)
                  message: 'candidates can''t be changed: it decides what is stored. Make a new resource
                    instead'
                - rule: has(self.discount) == has(oldSelf.discount)
                  message: 'discount can''t be changed: it decides what is stored. Make a new resource
                    instead'
                - rule: has(self.trunk) == has(oldSelf.trunk)
                  message: 'trunk can''t be changed: it decides what is stored. Make a new resource instead'
                - rule: has(self.cameras) == has(oldSelf.cameras)
                  message: 'cameras can''t be changed: it decides what is stored. Make a new resource
                    instead'
                - rule: has(self.outcomePictures) == has(oldSelf.outcomePictures)
                  message: 'outcomePictures can''t be changed: it decides what is stored. Make a new resource
                    instead'
                - rule: has(self.scenesPerTask) == has(oldSelf.scenesPerTask)
                  message: 'scenesPerTask can''t be changed: it decides what is stored. Make a new resource
                    instead'
                - rule: has(self.demonstrations) == has(oldSelf.demonstrations)
                  message: 'demonstrations can''t be changed: it decides what is stored. Make a new resource
                    instead'
                - rule: has(self.teacher) == has(oldSelf.teacher)
                  message: 'teacher can''t be changed: it decides what is stored. Make a new resource
                    instead'
              training:
                type: object
                properties:
                  objective:
                    enum:
                    - counterfactual
                    - cloning
                    type: string
                    description: counterfactual learns from the scores; cloning is the baseline, which
                      never reads them.
                    x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: 'can''t be changed: it decides what is stored. Make a new resource instead'
                  epochs:
                    type: integer
                    maximum: 100000
                    minimum: 1
                    description: Passes over the training scenes.
                    x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: 'can''t be changed: it decides what is stored. Make a new resource instead'
                  steps:
                    type: integer
                    maximum: 1000000000
                    minimum: 1
                    description: Optimiser steps to take, however many passes that makes. It takes the
                      place of epochs.
                    x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: 'can''t be changed: it decides what is stored. Make a new resource instead'
                  seed:
                    type: integer
                    maximum: 2147483647
                    minimum: 0
                    description: Decides the initial weights and the order of the data.
                    x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: 'can''t be changed: it decides what is stored. Make a new resource instead'
                  learningRate:
                    type: number
                    maximum: 10
                    exclusiveMinimum: true
                    description: The peak learning rate, which decays along a cosine.
                    minimum: 0
                    x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: 'can''t be changed: it decides what is stored. Make a new resource instead'
                  weightDecay:
                    type: number
                    maximum: 10
                    minimum: 0
                    description: The weight decay, apart from the gradient as in AdamW.
                    x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: 'can''t be changed: it decides what is stored. Make a new resource instead'
                  maxGradientNorm:
                    type: number
                    maximum: 1000000.0
                    exclusiveMinimum: true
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
                    description: What the forward pass of training computes in. Weights stay float32.
                      Unset, float32.
                    x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: 'can''t be changed: it decides what is stored. Make a new resource instead'
                  criticAtOutcomes:
                    type: boolean
                    description: In a search, the critic also learns the return after every candidate.
                      It helps where an episode can end in failure. Unset, it learns along the trunk only.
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
                        description: Cameras that all the datasets have.
                      features:
                        enum:
                        - all
                        - proprioception
                        - none
                        type: string
                        description: The whole state, only the features that the simulator calls proprioception,
                          or none.
                      instruction:
                        type: boolean
                        description: Give the scene's sentence in place of the task's name.
                    description: What the actor is given. Unset, the whole state and the task's name.
                    x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: 'can''t be changed: it decides what is stored. Make a new resource instead'
                  sampler:
                    type: object
                    properties:
                      lanes:
                        type: integer
                        maximum: 4096
                        minimum: 1
                        description: Scenes played side by side, over all ranks together. Unset, 8, or
                          on a GPU up to 512.
                      window:
                        type: integer
                        maximum: 2000
                        minimum: 1
                        description: Frames of each lane in one step, and so the reach of back-propagation
                          through time.
                      balanceObjectives:
                        type: boolean
                        description: Give the actor, the critic and branch cloning equally many frames
                          of each scene.
                    description: How frames are dealt into steps.
                    x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: 'can''t be changed: it decides what is stored. Make a new resource instead'
                  selection:
                    type: object
                    properties:
                      enabled:
                        type: boolean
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
                        description: The width of the encoders and the GRU.
                      layers:
                        type: integer
                        maximum: 8
                        minimum: 1
                        description: GRU layers.
                      beta:
                        enum:
                        - meanConcentration
                        - alphaBeta
                        type: string
                        description: How the Beta distribution of each coordinate is parameterised.
                      quantiles:
                        type: integer
                        maximum: 255
                        minimum: 0
                        description: An odd number of value quantiles, or 0 for none.
                      conditionedCritic:
                        type: boolean
                        description: Shift the critic by the trunk's noise, through a learned slope.
                      encoder:
                        type: object
                        properties:
                          name:
                            type: string
                            minLength: 1
                            maxLength: 253
                            description: camera, an entry point of the group cil.encoders, or an import
                              path `module:Class`.
                          options:
                            type: object
                            description: The encoder's own settings.
                            x-kubernetes-preserve-unknown-fields: true
                        required:
                        - name
                        description: In front of gru or mlp. With spec.inputs, camera if unset.
                      name:
                        type: string
                        minLength: 1
                        maxLength: 253
                        description: mlp, gru, an entry point of the group cil.networks, or an import
                          path. Unset, mlp; but gru if the data needs memory or has a set of bodies, or
                          if a field above shapes it.
                      options:
                        type: object
                        description: The named network's own settings.
                        x-kubernetes-preserve-unknown-fields: true
                    description: The network, or the shape of gru.
                    x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: 'can''t be changed: it decides what is stored. Make a new resource instead'
                  validation:
                    type: object
                    properties:
                      fraction:
                        type: number
                        maximum: 0.5
                        minimum: 0
                        description: The share of each task's stored scenes that is kept out of training.
                      checks:
                        type: integer
                        maximum: 100
                        minimum: 1
                        description: How many checkpoints are validated, evenly spaced and ending with
                          the last.
                      episodesPerTask:
                        type: integer
                        maximum: 100000
                        minimum: 0
                        description: Validation scenes played in each check, at most evaluation's. With
                          0, the loss decides.
                    description: How a checkpoint is chosen.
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
                        description: Held-out scenes played for each task. 0 skips the evaluation.
                      maxSteps:
                        type: integer
                        maximum: 100000
                        minimum: 1
                        description: Simulator steps allowed in an episode. Unset, the simulator's own
                          limit.
                      seed:
                        type: integer
                        maximum: 2147483647
                        minimum: 0
                        description: Decides the held-out scenes. Runs that share it are compared on the
                          same ones.
                      successAtEnd:
                        type: boolean
                        description: Play every episode to its end, and count a success only if it holds
                          there. Unset, the first success ends an episode.
                    description: The closed-loop test on held-out scenes.
                    x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: 'can''t be changed: it decides what is stored. Make a new resource instead'
                  retries:
                    type: integer
                    maximum: 100
                    minimum: 0
                    description: Further attempts after a failure. Evictions and preemptions don't count.
                  deadlines:
                    type: object
                    properties:
                      startupSeconds:
                        type: integer
                        maximum: 2147483647
                        minimum: 1
                        description: How long an attempt's pods may take to start working.
                      stallSeconds:
                        type: integer
                        maximum: 2147483647
                        minimum: 1
                        description: How long an attempt may go without progress before it is retried.
                      totalSeconds:
                        type: integer
                        maximum: 2147483647
                        minimum: 1
                        description: How long all attempts together may take. Unset, there is no limit.
                    description: Time limits on a cluster.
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
                        description: Secrets for a private registry.
                      serviceAccountName:
                        type: string
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        description: An existing service account, as for workload identity. Unset, one
                          is made.
                      env:
                        type: array
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                        description: Environment variables, as in a container.
                      volumes:
                        type: array
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                        description: Volumes, as in a pod.
                      volumeMounts:
                        type: array
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                        description: Where the volumes are mounted, as in a container.
                      labels:
                        type: object
                        description: Labels for the pods.
                        additionalProperties:
                          type: string
                      annotations:
                        type: object
                        description: Annotations for the pods.
                        additionalProperties:
                          type: string
                      nodeSelector:
                        type: object
                        description: As in a pod.
                        additionalProperties:
                          type: string
                      tolerations:
                        type: array
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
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
                          description: A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. Unset,
                            the pod's own identity.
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
                    description: The datasets to learn from, as they stand when the run first starts.
                    x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: 'can''t be changed: it decides what is stored. Make a new resource instead'
                  checkpoints:
                    type: object
                    properties:
                      everySteps:
                        type: integer
                        maximum: 10000000
                        minimum: 1
                        description: Steps between checkpoints. One is also written on SIGTERM.
                      keep:
                        type: integer
                        maximum: 1000
                        minimum: 1
                        description: How many of the latest checkpoints are kept.
                    description: How often the run is saved.
                  workers:
                    type: object
                    properties:
                      replicas:
                        type: integer
                        maximum: 1024
                        minimum: 1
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
                            description: What the scheduler reserves, such as cpu and memory.
                            additionalProperties:
                              x-kubernetes-int-or-string: true
                              pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                              minimum: 0
                          limits:
                            type: object
                            description: The most it may use. GPUs go here, as nvidia.com/gpu.
                            additionalProperties:
                              x-kubernetes-int-or-string: true
                              pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                              minimum: 0
                        description: Each pod's resources. With GPUs, training uses CUDA and NCCL.
                      cacheMegabytes:
                        type: integer
                        maximum: 1000000
                        minimum: 1
                        description: The memory that each rank may spend on decoded scenes, in millions
                          of bytes.
                      compile:
                        type: boolean
                        description: Train through torch.compile, which needs a C++ compiler in the image.
                    description: The ranks that train.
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
                    description: Also send the curves to MLflow or to Weights & Biases, while the run
                      trains.
                  backend:
                    enum:
                    - PyTorchJob
                    - TrainJob
                    type: string
                    description: The kind of job that runs each attempt on a cluster. Unset, the one that
                      the chart names.
                default: {}
                description: Fields of each round's CILTrainingRun. Its datasets are read as well as the
                  rounds' own.
                x-kubernetes-validations:
                - rule: has(self.objective) == has(oldSelf.objective)
                  message: 'objective can''t be changed: it decides what is stored. Make a new resource
                    instead'
                - rule: has(self.epochs) == has(oldSelf.epochs)
                  message: 'epochs can''t be changed: it decides what is stored. Make a new resource instead'
                - rule: has(self.steps) == has(oldSelf.steps)
                  message: 'steps can''t be changed: it decides what is stored. Make a new resource instead'
                - rule: has(self.seed) == has(oldSelf.seed)
                  message: 'seed can''t be changed: it decides what is stored. Make a new resource instead'
                - rule: has(self.learningRate) == has(oldSelf.learningRate)
                  message: 'learningRate can''t be changed: it decides what is stored. Make a new resource
                    instead'
                - rule: has(self.weightDecay) == has(oldSelf.weightDecay)
                  message: 'weightDecay can''t be changed: it decides what is stored. Make a new resource
                    instead'
                - rule: has(self.maxGradientNorm) == has(oldSelf.maxGradientNorm)
                  message: 'maxGradientNorm can''t be changed: it decides what is stored. Make a new resource
                    instead'
                - rule: has(self.gradientAccumulation) == has(oldSelf.gradientAccumulation)
                  message: 'gradientAccumulation can''t be changed: it decides what is stored. Make a
                    new resource instead'
                - rule: has(self.precision) == has(oldSelf.precision)
                  message: 'precision can''t be changed: it decides what is stored. Make a new resource
                    instead'
                - rule: has(self.criticAtOutcomes) == has(oldSelf.criticAtOutcomes)
                  message: 'criticAtOutcomes can''t be changed: it decides what is stored. Make a new
                    resource instead'
                - rule: has(self.logCritic) == has(oldSelf.logCritic)
                  message: 'logCritic can''t be changed: it decides what is stored. Make a new resource
                    instead'
                - rule: has(self.inputs) == has(oldSelf.inputs)
                  message: 'inputs can''t be changed: it decides what is stored. Make a new resource instead'
                - rule: has(self.sampler) == has(oldSelf.sampler)
                  message: 'sampler can''t be changed: it decides what is stored. Make a new resource
                    instead'
                - rule: has(self.selection) == has(oldSelf.selection)
                  message: 'selection can''t be changed: it decides what is stored. Make a new resource
                    instead'
                - rule: has(self.model) == has(oldSelf.model)
                  message: 'model can''t be changed: it decides what is stored. Make a new resource instead'
                - rule: has(self.validation) == has(oldSelf.validation)
                  message: 'validation can''t be changed: it decides what is stored. Make a new resource
                    instead'
                - rule: has(self.evaluation) == has(oldSelf.evaluation)
                  message: 'evaluation can''t be changed: it decides what is stored. Make a new resource
                    instead'
                - rule: has(self.datasets) == has(oldSelf.datasets)
                  message: 'datasets can''t be changed: it decides what is stored. Make a new resource
                    instead'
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
                description: The learning rule of every round. Unset, search online, or the one of training.objective.
                x-kubernetes-validations:
                - rule: self == oldSelf
                  message: 'can''t be changed: it decides what is stored. Make a new resource instead'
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
                description: Where the rounds go.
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
                    description: A cil run, loop or policy, a Stable-Baselines3 .zip, a .onnx file or
                      a LeRobot checkpoint.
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
                  name:
                    type: string
                    maxLength: 256
                    pattern: ^[A-Za-z_]\w*(\.\w+)*:[A-Za-z_]\w*(\.\w+)*$
                    description: A function act(observation), or a class with that method and perhaps
                      reset().
                    x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: 'can''t be changed: it decides what is stored. Make a new resource instead'
                description: 'The policy to improve: an earlier one of cil''s, or any other.'
                x-kubernetes-validations:
                - rule: '[has(self.trainingRun), has(self.uri), has(self.name)].exists_one(each, each)'
                  message: give exactly one of trainingRun, uri and name
                - rule: has(self.uri) || !(has(self.endpointUrl) || has(self.region) || has(self.credentialsSecret)
                    || has(self.caFile))
                  message: endpointUrl, region, credentialsSecret and caFile need uri; a named resource
                    has its own
                - rule: has(self.name) == has(oldSelf.name)
                  message: 'name can''t be changed: it decides what is stored. Make a new resource instead'
                - rule: has(self.trainingRun) == has(oldSelf.trainingRun)
                  message: 'trainingRun can''t be changed: it decides what is stored. Make a new resource
                    instead'
                - rule: has(self.uri) == has(oldSelf.uri)
                  message: 'uri can''t be changed: it decides what is stored. Make a new resource instead'
              replayRounds:
                type: integer
                maximum: 32
                minimum: 1
                description: How many of the latest rounds' datasets each run reads. Unset, the recipe
                  decides.
                x-kubernetes-validations:
                - rule: self == oldSelf
                  message: 'can''t be changed: it decides what is stored. Make a new resource instead'
              recipeVersion:
                type: integer
                maximum: 1000
                minimum: 1
                description: The version of the defaults. Unset, a new loop gets 2 with cameras, and otherwise
                  1.
                x-kubernetes-validations:
                - rule: self == oldSelf
                  message: 'can''t be changed: it decides what is stored. Make a new resource instead'
              costlySteps:
                type: boolean
                description: 'Online: play one candidate of each group, and learn more from it. Unset,
                  if a decision takes over 1 ms.'
              stopAt:
                type: object
                properties:
                  simulatorSteps:
                    type: integer
                    maximum: 9007199254740992
                    minimum: 1
                    description: The rounds have played this many steps, not counting validation and evaluation.
                  seconds:
                    type: number
                    maximum: 1000000000.0
                    exclusiveMinimum: true
                    description: The rounds have taken this long.
                    minimum: 0
                  successRate:
                    type: number
                    maximum: 1
                    minimum: 0
                    description: A round has reached this success rate.
                  meanReturn:
                    type: number
                    maximum: 1000000000000.0
                    minimum: -1000000000000.0
                    description: A round has reached this mean return.
                  plateauRounds:
                    type: integer
                    maximum: 999
                    minimum: 1
                    description: This many rounds in a row have not beaten the best.
                description: Ends the loop before its last round.
              keepRounds:
                type: integer
                maximum: 999
                minimum: 1
                description: Delete all but this many of the latest rounds, the best, and those that are
                  still read.
              suspend:
                type: boolean
                default: false
                description: Suspend the round under way, and start no other.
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
                    description: Environment variables, as in a container.
                  volumes:
                    type: array
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    maxItems: 256
                    description: Volumes, as in a pod.
                  volumeMounts:
                    type: array
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    maxItems: 256
                    description: Where the volumes are mounted, as in a container.
                  labels:
                    type: object
                    description: Labels for the pods.
                    additionalProperties:
                      type: string
                  annotations:
                    type: object
                    description: Annotations for the pods.
                    additionalProperties:
                      type: string
                  nodeSelector:
                    type: object
                    description: As in a pod.
                    additionalProperties:
                      type: string
                  tolerations:
                    type: array
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    maxItems: 256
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
                default: {}
                description: Settings for every pod. Those of dataset.pod and training.pod go over them.
            required:
            - dataset
            - storage
            description: What to learn, for how many rounds, and where to store them.
            x-kubernetes-validations:
            - rule: has(self.rounds) || (has(self.stopAt) && (has(self.stopAt.simulatorSteps) || has(self.stopAt.seconds)))
              message: give rounds, stopAt.simulatorSteps or stopAt.seconds
            - rule: has(self.algorithm) == has(oldSelf.algorithm)
              message: 'algorithm can''t be changed: it decides what is stored. Make a new resource instead'
            - rule: has(self.seed) == has(oldSelf.seed)
              message: 'seed can''t be changed: it decides what is stored. Make a new resource instead'
            - rule: has(self.replayRounds) == has(oldSelf.replayRounds)
              message: 'replayRounds can''t be changed: it decides what is stored. Make a new resource
                instead'
            - rule: has(self.recipeVersion) == has(oldSelf.recipeVersion)
              message: 'recipeVersion can''t be changed: it decides what is stored. Make a new resource
                instead'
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
              recipeVersion:
                type: integer
                description: The version of the defaults that every round of this loop gets.
              search:
                type: boolean
                description: The rounds' datasets are searches, since the simulator has no expert.
              tasks:
                type: integer
                maximum: 9007199254740992
                minimum: 0
                description: With cameras, the tasks that a dataset has counted, with each one of a suite.
              round:
                type: integer
                maximum: 9007199254740992
                minimum: 0
                description: The round under way, or else the last one finished.
              bestRound:
                type: integer
                maximum: 9007199254740992
                minimum: 0
                description: The finished round that scored highest on the validation scenes.
              policyUri:
                type: string
                maxLength: 2048
                description: The best round's policy.
              weightsDigest:
                type: string
                maxLength: 2048
                description: A hash of that policy's weights.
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
                description: That policy's score on the validation scenes.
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
                description: That policy's score on the evaluation scenes.
              baseline:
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
                  source:
                    enum:
                    - initFrom
                    - expert
                    type: string
                    description: Whose score this is.
                  successDifference:
                    type: number
                    description: In successRate.
                  successDifferenceInterval:
                    type: array
                    items:
                      type: number
                    minItems: 2
                    maxItems: 2
                    description: Its 95% interval, paired by scene.
                  returnDifference:
                    type: number
                    description: In meanReturn.
                  returnDifferenceInterval:
                    type: array
                    items:
                      type: number
                    minItems: 2
                    maxItems: 2
                    description: Its 95% interval, paired by scene.
                  beaten:
                    type: boolean
                    description: 'The interval is above zero: that of the success rate, or else that of
                      the return.'
                required:
                - episodes
                - meanReturn
                - source
                - returnDifference
                - beaten
                description: What initFrom's policy, or else the expert, scores on the same scenes.
              history:
                type: array
                items:
                  type: object
                  properties:
                    round:
                      type: integer
                      maximum: 9007199254740992
                      minimum: 0
                      description: Its number, from 1.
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
                      description: Its policy's score on the validation scenes.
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
                      description: Its policy's score on the evaluation scenes, which no choice depends
                        on. Online, only the best round has one.
                    weightsDigest:
                      type: string
                      maxLength: 2048
                      description: A hash of its policy's weights.
                    simulatorSteps:
                      type: integer
                      maximum: 9007199254740992
                      minimum: 0
                      description: Simulator steps played in it, not counting validation and evaluation.
                    seconds:
                      type: number
                      description: The time that it took.
                    canFail:
                      type: boolean
                      description: Its dataset is a search in which an action ended an episode without
                        success.
                    costlySteps:
                      type: boolean
                      description: 'Online: what spec.costlySteps was, or was measured to be.'
                    finishedAt:
                      type: string
                      format: date-time
                      description: When its run ended.
                    pruned:
                      type: boolean
                      description: Its dataset and its run have been deleted.
                  required:
                  - round
                  description: One finished round.
                maxItems: 999
                description: The finished rounds, in order.
            description: What has become of the loop.
        required:
        - spec
        description: Rounds of generating and training, each driven by the policy of the round before.
