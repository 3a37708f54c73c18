# Copied from crds/ by `make generate`. DO NOT EDIT.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: fenceagentsremediationtemplates.fence-agents-remediation.medik8s.io
spec:
  group: fence-agents-remediation.medik8s.io
  names:
    kind: FenceAgentsRemediationTemplate
    listKind: FenceAgentsRemediationTemplateList
    plural: fenceagentsremediationtemplates
    shortNames:
    - fartemplate
    singular: fenceagentsremediationtemplate
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.template.spec.agent
      name: Agent
      type: string
    - jsonPath: .spec.template.spec.remediationStrategy
      name: Strategy
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          FenceAgentsRemediationTemplate is the pattern from which a NodeHealthCheck
          makes a FenceAgentsRemediation for a failed node.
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
            description: FenceAgentsRemediationTemplateSpec is the content of a template.
            properties:
              statusValidationSample:
                anyOf:
                - type: integer
                - type: string
                description: |-
                  StatusValidationSample is how many of the nodes that the template names
                  are to have their power state read as a test: a count or a percentage.
                maximum: 2147483647
                minimum: -2147483648
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be a count from 0 to 2147483647, or a percentage from
                    0% to 100%
                  rule: 'type(self) == int ? self >= 0 && self <= 2147483647 : self.matches(''^(100|[1-9]?[0-9])%$'')'
              template:
                description: Template is what a health check makes remediations from.
                properties:
                  spec:
                    description: Spec becomes the remediation's spec.
                    properties:
                      agent:
                        description: |-
                          Agent is a program in the agent directory, such as fence_ipmilan, or one
                          of the drivers fence_builtin_redfish and fence_builtin_ipmi.
                        pattern: fence_.+
                        type: string
                        x-kubernetes-validations:
                        - message: agent must be a name such as fence_ipmilan, not
                            a path
                          rule: '!self.contains(''/'')'
                      nodeSecretNames:
                        additionalProperties:
                          type: string
                        description: |-
                          NodeSecretNames maps a node name to a Secret in this namespace that holds
                          agent options for that node. They override those of the shared Secret.
                        type: object
                      nodeparameters:
                        additionalProperties:
                          additionalProperties:
                            type: string
                          type: object
                        description: |-
                          NodeParameters maps an agent option to a value for each node name. It
                          overrides sharedparameters.
                        type: object
                      remediationStrategy:
                        default: ResourceDeletion
                        description: |-
                          RemediationStrategy says how workloads are released from the fenced node.
                          ResourceDeletion force-deletes its pods. OutOfServiceTaint has Kubernetes
                          delete them and detach their volumes.
                        enum:
                        - ResourceDeletion
                        - OutOfServiceTaint
                        type: string
                      retrycount:
                        default: 5
                        description: |-
                          RetryCount is the number of attempts in all, the first included. Zero
                          means 5.
                        type: integer
                      retryinterval:
                        default: 5s
                        description: RetryInterval is the pause between two attempts.
                        pattern: ^([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+$
                        type: string
                      sharedSecretName:
                        description: |-
                          SharedSecretName is a Secret in this namespace that holds agent options
                          for every node. If unset, fence-agents-credentials-shared is read when it
                          exists.
                        type: string
                      sharedparameters:
                        additionalProperties:
                          type: string
                        description: |-
                          SharedParameters maps an agent option, such as --username, to its value
                          for every node. {{.NodeName}} in a value becomes the node's name.
                        type: object
                      timeout:
                        default: 60s
                        description: Timeout is how long one run of the agent may
                          take before it is killed.
                        pattern: ^([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+$
                        type: string
                        x-kubernetes-validations:
                        - message: timeout must be above zero
                          rule: self.matches('[1-9]')
                    required:
                    - agent
                    type: object
                required:
                - spec
                type: object
            required:
            - template
            type: object
          status:
            description: FenceAgentsRemediationTemplateStatus holds the outcome of
              testing a template.
            properties:
              conditions:
                description: Conditions holds FenceAgentStatusValidationSucceeded.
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
              validationFailed:
                additionalProperties:
                  type: string
                description: ValidationFailed maps each node that failed the test
                  to the cause.
                type: object
              validationPassed:
                additionalProperties:
                  type: string
                description: |-
                  ValidationPassed has an entry for each node that has passed, while the
                  test is under way.
                type: object
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
