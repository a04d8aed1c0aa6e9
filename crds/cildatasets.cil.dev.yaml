# Generated from cil_runtime.api by `make crds`. Don't edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: cildatasets.cil.dev
spec:
  group: cil.dev
  scope: Namespaced
  names:
    kind: CILDataset
    listKind: CILDatasetList
    plural: cildatasets
    singular: cildataset
    shortNames:
    - cilds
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
    - name: Scenes
      type: integer
      jsonPath: .status.scenes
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
              simulator:
                type: object
                properties:
                  name:
                    type: string
                    minLength: 1
                    maxLength: 253
                    description: toy, metaworld, gymnasium, a plug-in's entry point, or an import path
                      `module:Class`.
                  options:
                    type: object
                    default: {}
                    description: The simulator's own settings, which it checks.
                    x-kubernetes-preserve-unknown-fields: true
                required:
                - name
                description: Which simulator plays the scenes. Demonstrations and a source can do without
                  one.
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
                default: 30
                description: The most decision points in a scene. 1 gives independent states.
                x-kubernetes-validations:
                - rule: self == oldSelf
                  message: 'can''t be changed: it decides what is stored. Make a new resource instead'
              k:
                type: integer
                maximum: 256
                minimum: 1
                default: 8
                description: Candidate actions tried from each snapshot, the oracle included. 1 gives
                  a labelled trunk with no branches and no continuation.
                x-kubernetes-validations:
                - rule: self == oldSelf
                  message: 'can''t be changed: it decides what is stored. Make a new resource instead'
              seed:
                type: integer
                maximum: 2147483647
                minimum: 0
                default: 0
                description: Decides the scenes and the candidates.
                x-kubernetes-validations:
                - rule: self == oldSelf
                  message: 'can''t be changed: it decides what is stored. Make a new resource instead'
              trunkNoise:
                type: number
                maximum: 2
                minimum: 0
                default: 0.15
                description: The standard deviation of the noise on the trunk's actions. Unused without
                  an expert.
                x-kubernetes-validations:
                - rule: self == oldSelf
                  message: 'can''t be changed: it decides what is stored. Make a new resource instead'
              continuation:
                type: integer
                maximum: 200
                minimum: 0
                default: 4
                description: Further decisions played after a candidate, whose rewards add to its score.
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
                    default: 6.0
                    description: Mirrored pairs around the action of whoever drives the trunk.
                  wrongChoice:
                    type: number
                    maximum: 1000
                    minimum: 0
                    default: 0.0
                    description: Another kind of action, or another object.
                  random:
                    type: number
                    maximum: 1000
                    minimum: 0
                    default: 1.0
                    description: Uniform over all actions.
                  noOp:
                    type: number
                    maximum: 1000
                    minimum: 0
                    default: 0.0
                    description: Doing nothing.
                  policy:
                    type: number
                    maximum: 1000
                    minimum: 0
                    default: 0.0
                    description: The driving policy's own proposals. Above 0, it needs spec.policy.
                  spread:
                    type: number
                    maximum: 2
                    exclusiveMinimum: true
                    default: 0.5
                    description: The standard deviation of a near miss, on coordinates in [-1, 1].
                    minimum: 0
                description: The relative share of each type of candidate.
                default: {}
                x-kubernetes-validations:
                - rule: self == oldSelf
                  message: 'can''t be changed: it decides what is stored. Make a new resource instead'
              discount:
                type: number
                exclusiveMaximum: true
                exclusiveMinimum: true
                description: 'Makes a score a whole return: discounted by this for each decision, and
                  ended by the critic of spec.policy. Unset, a score is the plain sum of the branch''s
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
                description: 'What the trunk follows where a policy drives and there is no expert: each
                  group''s best candidate, or the policy''s own action. Unset, the best.'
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
                      description: One of the simulator's cameras. Every simulator that can draw has `default`.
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
                description: Store pictures of each frame, and of some of its outcomes, from these cameras.
                x-kubernetes-validations:
                - rule: self == oldSelf
                  message: 'can''t be changed: it decides what is stored. Make a new resource instead'
              outcomePictures:
                type: integer
                maximum: 256
                minimum: 0
                description: How many of each group's outcomes are pictured. Unset, up to 3 if an expert
                  labels them.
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
              scenesPerTask:
                type: integer
                maximum: 1000000
                minimum: 1
                description: Scenes of each task. Raise it later, and only the new ones are simulated.
                  Optional only with demonstrations or a source, of which it takes the first so many.
                x-kubernetes-validations:
                - rule: self >= oldSelf
                  message: can only be raised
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
                  subset:
                    type: string
                    minLength: 1
                    maxLength: 253
                    description: 'The episodes of an HDF5 file: a name in its mask/, or all. Unset, train
                      if it has that.'
                    x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: 'can''t be changed: it decides what is stored. Make a new resource instead'
                  branch:
                    type: boolean
                    description: Simulate scenes that start at the recorded frames, in place of importing
                      those.
                    x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: 'can''t be changed: it decides what is stored. Make a new resource instead'
                  observationKeys:
                    type: array
                    items:
                      type: string
                      minLength: 1
                      maxLength: 253
                    minItems: 1
                    maxItems: 64
                    description: The keys whose values, joined in this order, are an observation.
                    x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: 'can''t be changed: it decides what is stored. Make a new resource instead'
                  actionKey:
                    type: string
                    minLength: 1
                    maxLength: 253
                    description: The key of the actions. Unset, action or actions.
                    x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: 'can''t be changed: it decides what is stored. Make a new resource instead'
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
                    description: Unset, the simulator's, or without one, what the recorded actions span.
                    x-kubernetes-validations:
                    - rule: size(self.low) == size(self.high)
                      message: low and high must have the same length
                    - rule: self == oldSelf
                      message: 'can''t be changed: it decides what is stored. Make a new resource instead'
                  clipActions:
                    type: boolean
                    description: Clip actions that lie beyond their range, where they would be refused.
                    x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: 'can''t be changed: it decides what is stored. Make a new resource instead'
                  framesPerDecision:
                    type: integer
                    maximum: 1000
                    minimum: 1
                    description: How many recorded frames make one decision, whose action is their mean.
                    x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: 'can''t be changed: it decides what is stored. Make a new resource instead'
                  tasks:
                    type: object
                    maxProperties: 4096
                    description: The task of each recorded sentence, where there are several tasks.
                    additionalProperties:
                      type: string
                      minLength: 1
                      maxLength: 128
                    x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: 'can''t be changed: it decides what is stored. Make a new resource instead'
                required:
                - uri
                description: Recorded episodes to import in place of simulating any, or to branch from.
                x-kubernetes-validations:
                - rule: has(self.actionKey) == has(oldSelf.actionKey)
                  message: 'actionKey can''t be changed: it decides what is stored. Make a new resource
                    instead'
                - rule: has(self.actionRange) == has(oldSelf.actionRange)
                  message: 'actionRange can''t be changed: it decides what is stored. Make a new resource
                    instead'
                - rule: has(self.branch) == has(oldSelf.branch)
                  message: 'branch can''t be changed: it decides what is stored. Make a new resource instead'
                - rule: has(self.clipActions) == has(oldSelf.clipActions)
                  message: 'clipActions can''t be changed: it decides what is stored. Make a new resource
                    instead'
                - rule: has(self.framesPerDecision) == has(oldSelf.framesPerDecision)
                  message: 'framesPerDecision can''t be changed: it decides what is stored. Make a new
                    resource instead'
                - rule: has(self.observationKeys) == has(oldSelf.observationKeys)
                  message: 'observationKeys can''t be changed: it decides what is stored. Make a new resource
                    instead'
                - rule: has(self.subset) == has(oldSelf.subset)
                  message: 'subset can''t be changed: it decides what is stored. Make a new resource instead'
                - rule: has(self.tasks) == has(oldSelf.tasks)
                  message: 'tasks can''t be changed: it decides what is stored. Make a new resource instead'
              policy:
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
                description: A trained policy that drives the trunk and the continuations in the expert's
                  place.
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
                description: A trained policy that takes the expert's place in everything, labels included.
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
              source:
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
                  name:
                    type: string
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    description: A CILDataset in this namespace, to wait for. Its own storage settings
                      apply.
                    x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: 'can''t be changed: it decides what is stored. Make a new resource instead'
                description: A stored dataset whose scenes are copied and given `cameras`. Its settings
                  apply.
                x-kubernetes-validations:
                - rule: has(self.name) != has(self.uri)
                  message: give exactly one of name and uri
                - rule: has(self.uri) || !(has(self.endpointUrl) || has(self.region) || has(self.credentialsSecret)
                    || has(self.caFile))
                  message: endpointUrl, region, credentialsSecret and caFile need uri; a named resource
                    has its own
                - rule: has(self.name) == has(oldSelf.name)
                  message: 'name can''t be changed: it decides what is stored. Make a new resource instead'
                - rule: has(self.uri) == has(oldSelf.uri)
                  message: 'uri can''t be changed: it decides what is stored. Make a new resource instead'
              sceneTimeoutSeconds:
                type: integer
                maximum: 2147483647
                minimum: 1
                default: 600
                description: How long one scene may take before the simulator counts as hung.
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
                  scenesPerShard:
                    type: integer
                    maximum: 10000
                    minimum: 1
                    description: The most scenes in one Parquet file, which is the work that a lost worker
                      costs. Unset, 32, or fewer where that gives every worker a shard; for demonstrations,
                      10.
                required:
                - uri
                description: Where the shards and manifests go.
              workers:
                type: object
                properties:
                  replicas:
                    type: integer
                    maximum: 1024
                    minimum: 1
                    default: 2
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
                    description: Each worker pod's resources. It runs one simulator for each CPU.
                    default: {}
                description: The Ray workers that simulate.
                x-kubernetes-validations:
                - rule: '!has(self.minReplicas) || (has(self.maxReplicas) && self.minReplicas <= self.replicas)'
                  message: minReplicas needs maxReplicas, and must not exceed replicas
                - rule: '!has(self.maxReplicas) || self.replicas <= self.maxReplicas'
                  message: maxReplicas must be at least replicas
                default:
                  replicas: 2
                  resources:
                    requests: {}
                    limits: {}
              head:
                type: object
                properties:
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
                    description: Its resources. One that is named in neither requests nor limits is as
                      the chart says.
                    default: {}
                description: The Ray head, on a cluster.
            required:
            - storage
            description: What to simulate, and where to store it.
            x-kubernetes-validations:
            - rule: has(self.simulator) || has(self.demonstrations) || has(self.source)
              message: simulator is required, unless there are demonstrations or a source
            - rule: has(self.tasks) || !has(self.simulator) || has(self.source)
              message: tasks is required with a simulator
            - rule: has(self.scenesPerTask) || has(self.demonstrations) || has(self.source)
              message: scenesPerTask is required, unless there are demonstrations or a source
            - rule: '!(has(self.demonstrations) && has(self.demonstrations.branch) && self.demonstrations.branch)
                || (has(self.simulator) && has(self.scenesPerTask))'
              message: demonstrations.branch needs a simulator and scenesPerTask
            - rule: '!has(self.demonstrations) || (has(self.demonstrations) && has(self.demonstrations.branch)
                && self.demonstrations.branch) || !(has(self.policy) || has(self.discount) || has(self.outcomePictures))'
              message: demonstrations have no branches, so they take no policy, discount or outcomePictures
            - rule: '!has(self.source) || (has(self.cameras) && !(has(self.policy) || has(self.teacher)
                || has(self.demonstrations)))'
              message: source needs cameras, and takes no policy, teacher or demonstrations
            - rule: '!has(self.demonstrations) || (has(self.demonstrations) && has(self.demonstrations.branch)
                && self.demonstrations.branch) || !has(self.teacher)'
              message: demonstrations take no teacher
            - rule: '!has(self.cameras) || self.cameras.all(a, self.cameras.exists_one(b, a.name == b.name))'
              message: each of cameras must have another name
            - rule: '!has(self.outcomePictures) || (has(self.cameras) && (has(self.source) || self.outcomePictures
                <= self.k))'
              message: outcomePictures needs cameras, and must not exceed k
            - rule: has(self.policy) || self.candidates.policy == 0.0
              message: candidates.policy above 0 needs a policy
            - rule: '!has(self.workers.maxReplicas) || !has(self.pod.serviceAccountName) || self.pod.serviceAccountName.matches(''^[a-z].{0,49}$'')'
              message: with workers.maxReplicas, pod.serviceAccountName must start with a letter and have
                at most 50 characters
            - rule: has(self.simulator) == has(oldSelf.simulator)
              message: 'simulator can''t be changed: it decides what is stored. Make a new resource instead'
            - rule: has(self.tasks) == has(oldSelf.tasks)
              message: 'tasks can''t be changed: it decides what is stored. Make a new resource instead'
            - rule: has(self.discount) == has(oldSelf.discount)
              message: 'discount can''t be changed: it decides what is stored. Make a new resource instead'
            - rule: has(self.trunk) == has(oldSelf.trunk)
              message: 'trunk can''t be changed: it decides what is stored. Make a new resource instead'
            - rule: has(self.cameras) == has(oldSelf.cameras)
              message: 'cameras can''t be changed: it decides what is stored. Make a new resource instead'
            - rule: has(self.outcomePictures) == has(oldSelf.outcomePictures)
              message: 'outcomePictures can''t be changed: it decides what is stored. Make a new resource
                instead'
            - rule: has(self.policy) == has(oldSelf.policy)
              message: 'policy can''t be changed: it decides what is stored. Make a new resource instead'
            - rule: has(self.teacher) == has(oldSelf.teacher)
              message: 'teacher can''t be changed: it decides what is stored. Make a new resource instead'
            - rule: has(self.source) == has(oldSelf.source)
              message: 'source can''t be changed: it decides what is stored. Make a new resource instead'
            - rule: has(self.demonstrations) == has(oldSelf.demonstrations)
              message: 'demonstrations can''t be changed: it decides what is stored. Make a new resource
                instead'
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
              tasks:
                type: integer
                maximum: 9007199254740992
                minimum: 0
                description: Its tasks, counting each one of a suite.
              scenes:
                type: integer
                maximum: 9007199254740992
                minimum: 0
                description: Scenes committed.
              groups:
                type: integer
                maximum: 9007199254740992
                minimum: 0
                description: Groups committed, one for each frame.
              records:
                type: integer
                maximum: 9007199254740992
                minimum: 0
                description: Records committed, k for each group.
              shards:
                type: integer
                maximum: 9007199254740992
                minimum: 0
                description: Parquet files committed.
              bytes:
                type: integer
                maximum: 9007199254740992
                minimum: 0
                description: The size of those files.
              contentDigest:
                type: string
                maxLength: 2048
                description: A hash of the scenes, the same however they were split over workers, shards
                  and attempts.
              manifestUri:
                type: string
                maxLength: 2048
                description: The manifest that lists the shards.
              search:
                type: boolean
                description: The scenes have a discount and no expert, so their trunks follow the best
                  candidates.
              canFail:
                type: boolean
                description: In that search, an action ended an episode without success.
            description: What has become of the dataset.
        required:
        - spec
        description: 'Counterfactual robot data: many actions tried from each snapshot of a simulator.'
