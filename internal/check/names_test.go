package check

import "testing"

func TestR17NamesThatNoNodeCanHave(t *testing.T) {
	const text = `
apiVersion: fence-agents-remediation.medik8s.io/v1alpha1
kind: FenceAgentsRemediationTemplate
metadata:
  name: names
  annotations:
    node-orchestrator.dev/trust-devices: a.example, Node-2 # error: did you mean node-2?
spec:
  template:
    spec:
      agent: fence_builtin_ipmi
      sharedSecretName: ""
      sharedparameters: {--ip: 127.0.0.1, --username: u, --password: p}
      nodeparameters:
        --ipport:
          a.example: "1"
          NODE_1: "2" # error: no Node can be called "NODE_1"
          "b ": "3" # error: did you mean b?
          c,d: "4" # error: no Node can be called
      nodeSecretNames:
        e.: other # error: no Node can be called
---
apiVersion: fence-agents-remediation.medik8s.io/v1alpha1
kind: FenceAgentsRemediation
metadata:
  name: annotated
  annotations:
    remediation.medik8s.io/node-name: NODE_1 # error: did you mean node-1?
spec: {agent: fence_builtin_ipmi, sharedSecretName: "", sharedparameters: {--ip: 127.0.0.1, --username: u, --password: p}}
---
apiVersion: fence-agents-remediation.medik8s.io/v1alpha1
kind: FenceAgentsRemediation
metadata:
  name: NODE_1 # error: RFC 1123
spec: {agent: fence_builtin_ipmi, sharedSecretName: "", sharedparameters: {--ip: 127.0.0.1, --username: u, --password: p}}
---
apiVersion: node-orchestrator.dev/v1alpha1
kind: NodeUpdatePolicy
metadata: {name: names}
spec:
  selector:
    matchLabels: {kubernetes.io/hostname: NODE_1} # warning: no Node can be called
    matchExpressions:
    - {key: kubernetes.io/hostname, operator: NotIn, values: [a, B]} # warning: did you mean b?
    - {key: rack, operator: In, values: [RACK_1]}
`
	expect(t, run(t, piped(text)), "<stdin>", text)
}
