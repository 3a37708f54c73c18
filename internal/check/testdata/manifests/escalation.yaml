apiVersion: fence-agents-remediation.medik8s.io/v1alpha1
kind: FenceAgentsRemediationTemplate
metadata: {name: power, namespace: fencing}
spec:
  template:
    spec:
      agent: fence_switch
      sharedparameters: {--ip: 127.0.0.1, --plug: "{{.NodeName}}"}
---
apiVersion: remediation.medik8s.io/v1alpha1
kind: NodeHealthCheck
metadata: {name: vendor}
spec:
  selector: {matchLabels: {role: worker}}
  minHealthy: 51%
  escalatingRemediations:
    - {order: 1, timeout: 60s, remediationTemplate: {apiVersion: self-node-remediation.medik8s.io/v1alpha1, kind: SelfNodeRemediationTemplate, namespace: fencing, name: soft}}
    - {order: 2, timeout: 320s, remediationTemplate: {apiVersion: fence-agents-remediation.medik8s.io/v1alpha1, kind: FenceAgentsRemediationTemplate, namespace: fencing, name: power}}
---
apiVersion: remediation.medik8s.io/v1alpha1
kind: NodeHealthCheck
metadata: {name: faulty}
spec:
  selector: {matchLabels: {role: worker}}
  minHealthy: 51%
  escalatingRemediations: # error: an order of its own
    - order: 1
      timeout: 59s # error: at least 60s
      remediationTemplate: {apiVersion: fence-agents-remediation.medik8s.io/v1alpha1, kind: FenceAgentsRemediationTempalte, namespace: fencing, name: power} # error: the nearest is FenceAgentsRemediationTemplate
    - order: 1
      timeout: 10m
      remediationTemplate: {apiVersion: fence-agents-remediation.medik8s.io/v1alpha1, kind: FenceAgentsRemediationTemplate, name: power} # error: needs a namespace
