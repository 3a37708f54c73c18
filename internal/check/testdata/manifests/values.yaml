apiVersion: fence-agents-remediation.medik8s.io/v1alpha1
kind: FenceAgentsRemediationTemplate
metadata: {name: values, namespace: fencing}
spec:
  template:
    spec:
      agent: fence_switch
      sharedSecretName: login
      sharedparameters:
        --ip: "" # error: option --ip in sharedparameters is empty
        --plug: "1\naction=on" # error: option --plug in sharedparameters contains a newline
        --password-script: /bin/true # error: --allow-agent-scripts
        --username: admin # error: is set in both
---
apiVersion: v1
kind: Secret
metadata: {name: login, namespace: fencing}
stringData:
  --username: admin
  --password: | # error: trailing newline
    hunter2
---
apiVersion: fence-agents-remediation.medik8s.io/v1alpha1
kind: FenceAgentsRemediationTemplate
metadata: {name: sliced, namespace: fencing}
spec:
  template:
    spec:
      agent: fence_switch
      sharedparameters: {--ip: 127.0.0.1, --ipport: "623{{slice .NodeName 7}}"}
---
apiVersion: fence-agents-remediation.medik8s.io/v1alpha1
kind: FenceAgentsRemediationTemplate
metadata: {name: limits, namespace: fencing}
spec:
  template:
    spec:
      agent: fence_switch
      sharedSecretName: undecodable
      retrycount: -1 # error: at least 1
      timeout: 60 # error: such as 60s
      retryinterval: soon # error: not a duration
      remediationStrategy: Taint # error: "OutOfServiceTaint"
---
apiVersion: v1
kind: Secret
metadata: {name: undecodable, namespace: fencing}
data:
  --password: hunter2! # error: not base64
---
apiVersion: fence-agents-remediation.medik8s.io/v1alpha1
kind: FenceAgentsRemediationTemplate
metadata: {name: no-address, namespace: fencing}
spec:
  template:
    spec: # warning: --ip is required, unless the Secret
      agent: fence_builtin_ipmi
      sharedparameters: {--username: admin}
---
apiVersion: fence-agents-remediation.medik8s.io/v1alpha1
kind: FenceAgentsRemediationTemplate
metadata: {name: short-names, namespace: fencing}
spec:
  template:
    spec:
      agent: fence_builtin_ipmi
      sharedparameters: {--ip: "{{.NodeName}}", --username: "{{.NodeName}}"}
