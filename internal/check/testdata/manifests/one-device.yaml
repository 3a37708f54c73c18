apiVersion: fence-agents-remediation.medik8s.io/v1alpha1
kind: FenceAgentsRemediationTemplate
metadata: {name: shared, namespace: fencing}
spec:
  template:
    spec:
      agent: fence_switch
      sharedparameters: # error: fencing one would hit another
        --ip: 127.0.0.1
        --plug: "1"
---
apiVersion: fence-agents-remediation.medik8s.io/v1alpha1
kind: FenceAgentsRemediationTemplate
metadata: {name: with-logins, namespace: fencing}
spec:
  template:
    spec:
      agent: fence_switch
      sharedparameters: {--ip: 127.0.0.1, --plug: "1"}
      nodeSecretNames:
        a: login-a
        b: login-b # error: the nodes a, b have the same device
---
apiVersion: fence-agents-remediation.medik8s.io/v1alpha1
kind: FenceAgentsRemediationTemplate
metadata: {name: copied, namespace: fencing}
spec:
  template:
    spec:
      agent: fence_builtin_ipmi
      sharedSecretName: login
      nodeparameters:
        --ip:
          a: 127.0.0.1
          b: 127.0.0.2
          c: 127.0.0.1:623 # error: the nodes a, c have the same device
---
apiVersion: fence-agents-remediation.medik8s.io/v1alpha1
kind: FenceAgentsRemediationTemplate
metadata: {name: plug-may-be-in-the-secret, namespace: fencing}
spec:
  template:
    spec:
      agent: fence_switch
      sharedSecretName: login
      sharedparameters: {--ip: 127.0.0.1} # warning: unless a Secret tells them apart
---
apiVersion: fence-agents-remediation.medik8s.io/v1alpha1
kind: FenceAgentsRemediationTemplate
metadata: {name: not-installed, namespace: fencing}
spec:
  template:
    spec:
      agent: fence_mainframe # warning: is not installed
      sharedparameters: {--ip: 127.0.0.1, --plug: "1"} # error: fencing one would hit another
---
apiVersion: fence-agents-remediation.medik8s.io/v1alpha1
kind: FenceAgentsRemediation
metadata: {name: one}
spec:
  agent: fence_switch
  sharedparameters: {--ip: 127.0.0.1, --plug: "1"}
---
apiVersion: fence-agents-remediation.medik8s.io/v1alpha1
kind: FenceAgentsRemediation
metadata: {name: c} # error: anything for node c
spec:
  agent: fence_switch
  nodeparameters: {--plug: {a: "1"}}
