apiVersion: fence-agents-remediation.medik8s.io/v1alpha1
kind: FenceAgentsRemediationTemplate
metadata: {name: dashless, namespace: fencing}
spec:
  template:
    spec:
      agent: fence_switch
      sharedparameters: {ip: "{{.NodeName}}", action: "off"}
---
apiVersion: fence-agents-remediation.medik8s.io/v1alpha1
kind: FenceAgentsRemediationTemplate
metadata: {name: unknown, namespace: fencing}
spec:
  template:
    spec:
      agent: fence_switch
      sharedparameters:
        --ip: "{{.NodeName}}"
        --action: cycle # error: must be reboot or off
