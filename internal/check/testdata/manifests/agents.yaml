apiVersion: fence-agents-remediation.medik8s.io/v1alpha1
kind: FenceAgentsRemediationTemplate
metadata: {name: elsewhere, namespace: fencing}
spec:
  template:
    spec:
      agent: fence_mainframe # warning: is not installed
      sharedparameters:
        --anything: ""
        --token: "a\nhunter2" # error: contains a newline
---
apiVersion: fence-agents-remediation.medik8s.io/v1alpha1
kind: FenceAgentsRemediationTemplate
metadata: {name: numbered, namespace: fencing}
spec:
  template:
    spec:
      agent: fence_switch2 # warning: did you mean fence_switch?
      sharedSecretName: elsewhere
---
apiVersion: fence-agents-remediation.medik8s.io/v1alpha1
kind: FenceAgentsRemediationTemplate
metadata: {name: slip, namespace: fencing}
spec:
  template:
    spec:
      agent: fence_swicth # error: write fence_switch
      sharedSecretName: elsewhere
---
apiVersion: fence-agents-remediation.medik8s.io/v1alpha1
kind: FenceAgentsRemediationTemplate
metadata: {name: path, namespace: fencing}
spec:
  template:
    spec:
      agent: /usr/sbin/fence_switch # error: not a path
