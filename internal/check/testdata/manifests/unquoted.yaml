apiVersion: fence-agents-remediation.medik8s.io/v1alpha1
kind: FenceAgentsRemediationTemplate
metadata: {name: unquoted, namespace: fencing}
spec:
  template:
    spec:
      agent: fence_switch
      sharedSecretName: pin
      sharedparameters:
        --action: off # error: quote it: "off"
        --ipport: 623 # error: quote it: "623"
        --username: 20202020 # error: quote it
      nodeparameters:
        --plug:
          a: "1"
          a: "2" # warning: only the last counts
          no: "3" # warning: reads this key as true or false
---
apiVersion: v1
kind: Secret
metadata: {name: pin, namespace: fencing}
stringData:
  --password: 20202020 # error: quote it
---
apiVersion: remediation.medik8s.io/v1alpha1
kind: NodeHealthCheck
metadata: {name: unquoted}
spec:
  selector: {matchLabels: {role: worker}}
  minHealthy: 51%
  unhealthyConditions:
    - type: Ready
      status: False # error: quote it: "False"
      duration: 300s
    - {type: Ready, status: Unknown, duration: 300s}
  remediationTemplate: {apiVersion: self-node-remediation.medik8s.io/v1alpha1, kind: SelfNodeRemediationTemplate, namespace: fencing, name: soft}
