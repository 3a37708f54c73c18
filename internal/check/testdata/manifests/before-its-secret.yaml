apiVersion: fence-agents-remediation.medik8s.io/v1alpha1
kind: FenceAgentsRemediationTemplate
metadata: {name: early, namespace: fencing}
spec:
  template:
    spec:
      agent: fence_builtin_redfish
      sharedSecretName: later
      nodeparameters:
        --ip: {a: 127.0.0.1, b: 127.0.0.2}
