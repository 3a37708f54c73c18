---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: disruptionpolicies.node-orchestrator.dev
spec:
  group: node-orchestrator.dev
  names:
    kind: DisruptionPolicy
    listKind: DisruptionPolicyList
    plural: disruptionpolicies
    singular: disruptionpolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.maxDisrupted
      name: Max-Disrupted
      type: string
    - jsonPath: .spec.topologyKey
      name: Topology-Key
      type: string
    - jsonPath: .spec.fencing.pause.by
      name: Fencing-Paused-By
      type: string
    - jsonPath: .spec.updates.pause.by
      name: Updates-Paused-By
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          DisruptionPolicy holds the cluster's disruption budgets and pauses. There is
          at most one, named default.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: |-
              DisruptionPolicySpec limits how many nodes may be disrupted. Each budget is a
              count, or a percentage of nodes that is rounded down, though never to zero. One
              that is unset sets no limit.
            properties:
              fenceLimit:
                description: FenceLimit bounds how often one node may be fenced.
                properties:
                  count:
                    description: Count is how many times one node may be fenced within
                      the period.
                    format: int32
                    maximum: 2147483647
                    minimum: 1
                    type: integer
                  period:
                    description: Period is a duration such as 24h.
                    pattern: ^([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+$
                    type: string
                    x-kubernetes-validations:
                    - message: period must be a duration such as 24h, above zero and
                        below 292 years
                      rule: duration(self) > duration('0s')
                required:
                - count
                - period
                type: object
              fencing:
                description: Fencing limits or pauses remediations.
                properties:
                  maxConcurrent:
                    anyOf:
                    - type: integer
                    - type: string
                    description: MaxConcurrent is how many nodes the workflow may
                      hold at once.
                    maximum: 2147483647
                    minimum: -2147483648
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a count from 0 to 2147483647, or a percentage
                        from 0% to 100%
                      rule: 'type(self) == int ? self >= 0 && self <= 2147483647 :
                        self.matches(''^(100|[1-9]?[0-9])%$'')'
                  maxConcurrentPerDomain:
                    anyOf:
                    - type: integer
                    - type: string
                    description: |-
                      MaxConcurrentPerDomain is how many nodes of one failure domain the
                      workflow may hold at once.
                    maximum: 2147483647
                    minimum: -2147483648
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a count from 0 to 2147483647, or a percentage
                        from 0% to 100%
                      rule: 'type(self) == int ? self >= 0 && self <= 2147483647 :
                        self.matches(''^(100|[1-9]?[0-9])%$'')'
                  pause:
                    description: Pause, while set, keeps the workflow from taking
                      another node.
                    properties:
                      by:
                        description: By is the person or system to ask about the pause.
                        maxLength: 256
                        minLength: 1
                        type: string
                      reason:
                        description: Reason is why the workflow is paused.
                        maxLength: 1024
                        minLength: 1
                        type: string
                    required:
                    - by
                    - reason
                    type: object
                type: object
              gracePeriod:
                description: |-
                  GracePeriod is how long nodes get to report, after an outage of the API
                  server or of their failure domain, before a health check acts on them.
                  Unset means 60s.
                pattern: ^([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+$
                type: string
                x-kubernetes-validations:
                - message: gracePeriod must be a duration such as 30s, below 292 years
                  rule: duration(self) >= duration('0s')
              maxDisrupted:
                anyOf:
                - type: integer
                - type: string
                description: |-
                  MaxDisrupted is how many nodes may be held at once. Updates count fenced
                  nodes too, but fencing does not count updated ones, so it can exceed this.
                maximum: 2147483647
                minimum: -2147483648
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be a count from 0 to 2147483647, or a percentage from
                    0% to 100%
                  rule: 'type(self) == int ? self >= 0 && self <= 2147483647 : self.matches(''^(100|[1-9]?[0-9])%$'')'
              maxDisruptedPerDomain:
                anyOf:
                - type: integer
                - type: string
                description: MaxDisruptedPerDomain is MaxDisrupted for each failure
                  domain.
                maximum: 2147483647
                minimum: -2147483648
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be a count from 0 to 2147483647, or a percentage from
                    0% to 100%
                  rule: 'type(self) == int ? self >= 0 && self <= 2147483647 : self.matches(''^(100|[1-9]?[0-9])%$'')'
              maxUnhealthyPerDomain:
                anyOf:
                - type: integer
                - type: string
                description: |-
                  MaxUnhealthyPerDomain is how many nodes of one failure domain may be
                  unhealthy before fencing there waits, as the cause is then likely shared.
                maximum: 2147483647
                minimum: -2147483648
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be a count from 0 to 2147483647, or a percentage from
                    0% to 100%
                  rule: 'type(self) == int ? self >= 0 && self <= 2147483647 : self.matches(''^(100|[1-9]?[0-9])%$'')'
              topologyKey:
                description: |-
                  TopologyKey is the node label whose value names a node's failure domain,
                  such as topology.kubernetes.io/zone.
                maxLength: 317
                pattern: ^(([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                type: string
              updates:
                description: Updates limits or pauses node updates.
                properties:
                  maxConcurrent:
                    anyOf:
                    - type: integer
                    - type: string
                    description: MaxConcurrent is how many nodes the workflow may
                      hold at once.
                    maximum: 2147483647
                    minimum: -2147483648
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a count from 0 to 2147483647, or a percentage
                        from 0% to 100%
                      rule: 'type(self) == int ? self >= 0 && self <= 2147483647 :
                        self.matches(''^(100|[1-9]?[0-9])%$'')'
                  maxConcurrentPerDomain:
                    anyOf:
                    - type: integer
                    - type: string
                    description: |-
                      MaxConcurrentPerDomain is how many nodes of one failure domain the
                      workflow may hold at once.
                    maximum: 2147483647
                    minimum: -2147483648
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a count from 0 to 2147483647, or a percentage
                        from 0% to 100%
                      rule: 'type(self) == int ? self >= 0 && self <= 2147483647 :
                        self.matches(''^(100|[1-9]?[0-9])%$'')'
                  pause:
                    description: Pause, while set, keeps the workflow from taking
                      another node.
                    properties:
                      by:
                        description: By is the person or system to ask about the pause.
                        maxLength: 256
                        minLength: 1
                        type: string
                      reason:
                        description: Reason is why the workflow is paused.
                        maxLength: 1024
                        minLength: 1
                        type: string
                    required:
                    - by
                    - reason
                    type: object
                type: object
            type: object
            x-kubernetes-validations:
            - message: a per-domain budget needs topologyKey, the node label that
                names the domain
              rule: has(self.topologyKey) && size(self.topologyKey) > 0 || !(has(self.maxDisruptedPerDomain)
                || has(self.maxUnhealthyPerDomain) || has(self.fencing) && has(self.fencing.maxConcurrentPerDomain)
                || has(self.updates) && has(self.updates.maxConcurrentPerDomain))
        type: object
        x-kubernetes-validations:
        - message: the DisruptionPolicy must be named default
          rule: self.metadata.name == 'default'
    served: true
    storage: true
    subresources: {}
