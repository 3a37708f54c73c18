# Copied from crds/ by `make generate`. DO NOT EDIT.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: nodehealthchecks.remediation.medik8s.io
spec:
  group: remediation.medik8s.io
  names:
    kind: NodeHealthCheck
    listKind: NodeHealthCheckList
    plural: nodehealthchecks
    shortNames:
    - nhc
    singular: nodehealthcheck
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.observedNodes
      name: Observed
      type: integer
    - jsonPath: .status.healthyNodes
      name: Healthy
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.reason
      name: Reason
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          NodeHealthCheck watches a set of nodes and makes a remediation for each one
          that fails.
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
              NodeHealthCheckSpec says which nodes to watch, when one has failed and what
              to do about it.
            properties:
              escalatingRemediations:
                description: |-
                  EscalatingRemediations are templates to try in turn until the node
                  recovers.
                items:
                  description: EscalatingRemediation is one step of an escalation.
                  properties:
                    order:
                      description: Order places the step. The lowest goes first.
                      type: integer
                    remediationTemplate:
                      description: |-
                        RemediationTemplate is the template from which the step's remediation is
                        made.
                      properties:
                        apiVersion:
                          description: APIVersion is the object's group and version.
                          type: string
                        fieldPath:
                          description: FieldPath is accepted and ignored.
                          type: string
                        kind:
                          description: Kind is the object's kind.
                          type: string
                        name:
                          description: Name is the object's name.
                          type: string
                        namespace:
                          description: Namespace is the object's namespace, if its
                            kind has one.
                          type: string
                        resourceVersion:
                          description: ResourceVersion is accepted and ignored.
                          type: string
                        uid:
                          description: UID tells the object from others that have
                            had its name.
                          type: string
                      type: object
                      x-kubernetes-map-type: atomic
                    timeout:
                      description: Timeout is how long the node has to recover before
                        the next step starts.
                      pattern: ^([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+$
                      type: string
                      x-kubernetes-validations:
                      - message: a step's timeout must be at least 60s and below 292
                          years
                        rule: duration(self) >= duration('60s')
                  required:
                  - order
                  - remediationTemplate
                  - timeout
                  type: object
                maxItems: 100
                type: array
                x-kubernetes-validations:
                - message: each step needs an order of its own
                  rule: self.all(a, self.exists_one(b, a.order == b.order))
              healthyDelay:
                description: |-
                  HealthyDelay is how long a node must look healthy before its remediations
                  are deleted. If negative, they stay until a person confirms the node.
                pattern: ^-?([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+$
                type: string
                x-kubernetes-validations:
                - message: healthyDelay must be a duration such as 5m, below 292 years
                  rule: duration(self) <= duration('2562047h')
              maxUnhealthy:
                anyOf:
                - type: integer
                - type: string
                description: |-
                  MaxUnhealthy is how many of the selected nodes may be unhealthy for any to
                  be remediated: a count, or a percentage that is rounded up.
                maximum: 2147483647
                minimum: -2147483648
                pattern: ^((100|[0-9]{1,2})%|[0-9]+)$
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: a count must be from 0 to 2147483647
                  rule: type(self) != int || self >= 0 && self <= 2147483647
              minHealthy:
                anyOf:
                - type: integer
                - type: string
                description: |-
                  MinHealthy is how many of the selected nodes must be healthy for any to be
                  remediated: a count, or a percentage that is rounded up.
                maximum: 2147483647
                minimum: -2147483648
                pattern: ^((100|[0-9]{1,2})%|[0-9]+)$
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: a count must be from 0 to 2147483647
                  rule: type(self) != int || self >= 0 && self <= 2147483647
              pauseRequests:
                description: |-
                  PauseRequests pauses the check while it has any entry. Each is free text
                  that says who asks and why.
                items:
                  type: string
                type: array
              remediationTemplate:
                description: |-
                  RemediationTemplate is the template from which a failed node's remediation
                  is made.
                properties:
                  apiVersion:
                    description: APIVersion is the object's group and version.
                    type: string
                  fieldPath:
                    description: FieldPath is accepted and ignored.
                    type: string
                  kind:
                    description: Kind is the object's kind.
                    type: string
                  name:
                    description: Name is the object's name.
                    type: string
                  namespace:
                    description: Namespace is the object's namespace, if its kind
                      has one.
                    type: string
                  resourceVersion:
                    description: ResourceVersion is accepted and ignored.
                    type: string
                  uid:
                    description: UID tells the object from others that have had its
                      name.
                    type: string
                type: object
                x-kubernetes-map-type: atomic
              selector:
                description: Selector picks the nodes to watch.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-validations:
                - message: selector must not be empty
                  rule: has(self.matchLabels) && size(self.matchLabels) > 0 || has(self.matchExpressions)
                    && size(self.matchExpressions) > 0
                - message: an operator must be In or NotIn with values, or Exists
                    or DoesNotExist without
                  rule: '!has(self.matchExpressions) || self.matchExpressions.all(e,
                    has(e.values) && size(e.values) > 0 ? e.operator in [''In'', ''NotIn'']
                    : e.operator in [''Exists'', ''DoesNotExist''])'
              stormCooldownDuration:
                description: |-
                  StormCooldownDuration is how long remediation stays withheld after enough
                  nodes are healthy again.
                pattern: ^([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+$
                type: string
                x-kubernetes-validations:
                - message: stormCooldownDuration must be a duration such as 5m, below
                    292 years
                  rule: duration(self) >= duration('0s')
              unhealthyConditions:
                default:
                - duration: 300s
                  status: "False"
                  type: Ready
                - duration: 300s
                  status: Unknown
                  type: Ready
                description: UnhealthyConditions lists the signs of failure. Any one
                  is enough.
                items:
                  description: UnhealthyCondition is a node condition that means failure
                    once it has lasted.
                  properties:
                    duration:
                      description: Duration is how long the condition must have had
                        that status.
                      pattern: ^([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+$
                      type: string
                      x-kubernetes-validations:
                      - message: duration must be a duration such as 300s, below 292
                          years
                        rule: duration(self) >= duration('0s')
                    status:
                      description: Status is the node condition's status, such as
                        Unknown.
                      minLength: 1
                      type: string
                    type:
                      description: Type is the node condition's type, such as Ready.
                      minLength: 1
                      type: string
                  required:
                  - duration
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                - status
                x-kubernetes-list-type: map
            type: object
            x-kubernetes-validations:
            - message: selector is required
              rule: has(self.selector)
            - message: set exactly one of minHealthy and maxUnhealthy
              rule: has(self.minHealthy) != has(self.maxUnhealthy)
            - message: set exactly one of remediationTemplate and escalatingRemediations
              rule: has(self.remediationTemplate) != (has(self.escalatingRemediations)
                && size(self.escalatingRemediations) > 0)
            - message: use minHealthy, not maxUnhealthy, with a MachineDeletionRemediationTemplate
              rule: '!has(self.maxUnhealthy) || !(has(self.remediationTemplate) &&
                has(self.remediationTemplate.kind) && self.remediationTemplate.kind
                == ''MachineDeletionRemediationTemplate'' || has(self.escalatingRemediations)
                && self.escalatingRemediations.exists(s, has(s.remediationTemplate.kind)
                && s.remediationTemplate.kind == ''MachineDeletionRemediationTemplate''))'
          status:
            description: NodeHealthCheckStatus reports what a check sees and does.
            properties:
              conditions:
                description: |-
                  Conditions are Disabled, StormActive, StormCooldownActive, DomainHeld and
                  CannotRemediate.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      pattern: ^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]+)?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              healthyNodes:
                description: |-
                  HealthyNodes is the number of selected nodes that show no sign of failure
                  and have no remediation left.
                type: integer
              inFlightRemediations:
                additionalProperties:
                  format: date-time
                  pattern: ^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]+)?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$
                  type: string
                description: |-
                  InFlightRemediations is what old releases of the medik8s operator wrote in
                  place of unhealthyNodes.
                type: object
              lastUpdateTime:
                description: LastUpdateTime is when another field of the status last
                  changed.
                format: date-time
                pattern: ^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]+)?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$
                type: string
              observedNodes:
                description: ObservedNodes is the number of selected nodes.
                type: integer
              phase:
                description: |-
                  Phase is the first that applies of Disabled, Paused, Remediating and
                  Enabled.
                type: string
              reason:
                description: Reason explains the phase.
                type: string
              unhealthyNodes:
                description: |-
                  UnhealthyNodes lists the failed nodes, whether or not their remediation is
                  withheld.
                items:
                  description: UnhealthyNode is a failed node and what has been tried
                    on it.
                  properties:
                    conditionsHealthyTimestamp:
                      description: |-
                        ConditionsHealthyTimestamp is when the node began to look healthy while it
                        still had remediations.
                      format: date-time
                      pattern: ^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]+)?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$
                      type: string
                    healthyDelayed:
                      description: HealthyDelayed is true while healthyDelay keeps
                        the node's remediations.
                      type: boolean
                    name:
                      description: Name is the node's name.
                      type: string
                    remediations:
                      description: Remediations has an entry for each step started.
                      items:
                        description: Remediation is one object made from a template.
                        properties:
                          resource:
                            description: Resource points to the object.
                            properties:
                              apiVersion:
                                description: APIVersion is the object's group and
                                  version.
                                type: string
                              fieldPath:
                                description: FieldPath is accepted and ignored.
                                type: string
                              kind:
                                description: Kind is the object's kind.
                                type: string
                              name:
                                description: Name is the object's name.
                                type: string
                              namespace:
                                description: Namespace is the object's namespace,
                                  if its kind has one.
                                type: string
                              resourceVersion:
                                description: ResourceVersion is accepted and ignored.
                                type: string
                              uid:
                                description: UID tells the object from others that
                                  have had its name.
                                type: string
                            type: object
                            x-kubernetes-map-type: atomic
                          started:
                            description: Started is when the object was created.
                            format: date-time
                            pattern: ^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]+)?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$
                            type: string
                          templateName:
                            description: TemplateName is the name of the object's
                              template.
                            type: string
                          timedOut:
                            description: TimedOut is when the step was given up.
                            format: date-time
                            pattern: ^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]+)?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$
                            type: string
                        required:
                        - resource
                        - started
                        type: object
                      type: array
                  required:
                  - name
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
            type: object
        type: object
        x-kubernetes-validations:
        - message: spec is required
          rule: has(self.spec)
        - message: selector, remediationTemplate and escalatingRemediations cannot
            change while a node is being remediated
          rule: '!has(self.spec) || !has(oldSelf.spec) || !has(oldSelf.status) ||
            !has(oldSelf.status.unhealthyNodes) || !oldSelf.status.unhealthyNodes.exists(n,
            has(n.remediations) && size(n.remediations) > 0) || (has(self.spec.selector)
            ? has(oldSelf.spec.selector) && self.spec.selector == oldSelf.spec.selector
            : !has(oldSelf.spec.selector)) && (has(self.spec.remediationTemplate)
            ? has(oldSelf.spec.remediationTemplate) && self.spec.remediationTemplate
            == oldSelf.spec.remediationTemplate : !has(oldSelf.spec.remediationTemplate))
            && (has(self.spec.escalatingRemediations) ? has(oldSelf.spec.escalatingRemediations)
            && self.spec.escalatingRemediations == oldSelf.spec.escalatingRemediations
            : !has(oldSelf.spec.escalatingRemediations))'
    served: true
    storage: true
    subresources:
      status: {}
