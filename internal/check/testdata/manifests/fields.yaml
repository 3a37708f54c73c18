apiVersion: fence-agents-remediation.medik8s.io/v1alpha1
kind: FenceAgentsRemediationTemplate
metadata: {name: case, namespace: fencing}
spec:
  template:
    spec:
      agent: fence_switch
      shardparameters: # error: write sharedparameters
        --password: 20202020 # error: quote it
      retryCount: 3 # error: write retrycount
      nodeParameters: # error: write nodeparameters
        --plug: {a: "1", b: "2"}
---
apiVersion: remediation.medik8s.io/v1alpha1
kind: NodeHealthCheck
metadata: {name: suspended}
spec:
  selector: {matchLabels: {role: worker}}
  minHealthy: 51%
  suspend: true # error: spec.pauseRequests
  remediationTemplate: {apiVersion: self-node-remediation.medik8s.io/v1alpha1, kind: SelfNodeRemediationTemplate, namespace: fencing, name: soft}
---
apiVersion: fence-agents-remediation.medik8s.io/v1alpha1
kind: FenceAgentsRemediationTemplate
metadata: {name: flat}
spec: # error: spec.template: the field is required
  agent: fence_switch # error: move it to spec.template.spec.agent
---
apiVersion: node-orchestrator.dev/v1alpha1
kind: NodeUpdatePolicy
metadata: {name: shapes}
spec:
  selector: {}
  paused: true # error: spec.pause
  windows: {start: "22:00"} # error: must be a list
  canary: {count: "2"} # error: remove the quotes
---
apiVersion: node-orchestrator.dev/v1alpha1
kind: DisruptionPolicy
metadata:
  name: default
  lables: {} # error: metadata.labels
  annotations: {reviewed: yes} # error: quote it: "yes"
