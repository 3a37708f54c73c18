apiVersion: fence-agents-remediation.medik8s.io/v1alpha1
kind: FenceAgentsRemediationTemplate
metadata: {name: given, namespace: fencing}
spec:
  template:
    spec:
      agent: fence_builtin_redfish
      nodeSecretNames: {a: bmc-a, b: bmc-b}
---
apiVersion: v1
kind: Secret
metadata: {name: bmc-a, namespace: fencing}
stringData: {--ip: 127.0.0.1, --username: admin, --password: hunter2}
---
apiVersion: v1
kind: Secret
metadata: {name: bmc-b, namespace: fencing}
data: {--ip: MTI3LjAuMC4y, --username: YWRtaW4=, --password: aHVudGVyMg==}
---
apiVersion: fence-agents-remediation.medik8s.io/v1alpha1
kind: FenceAgentsRemediationTemplate
metadata: {name: absent, namespace: fencing}
spec:
  template:
    spec:
      agent: fence_builtin_redfish
      nodeSecretNames: {a: elsewhere-a, b: elsewhere-b}
---
apiVersion: fence-agents-remediation.medik8s.io/v1alpha1
kind: FenceAgentsRemediationTemplate
metadata: {name: plugs-in-secrets, namespace: fencing}
spec:
  template:
    spec:
      agent: fence_switch
      sharedparameters: {--ip: 127.0.0.1}
      nodeSecretNames: {a: elsewhere-a, b: elsewhere-b}
---
apiVersion: fence-agents-remediation.medik8s.io/v1alpha1
kind: FenceAgentsRemediationTemplate
metadata: {name: all-in-a-shared-secret, namespace: fencing}
spec:
  template:
    spec:
      agent: fence_builtin_ipmi
      sharedSecretName: elsewhere
