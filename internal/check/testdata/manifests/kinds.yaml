apiVersion: remediation.medik8s.io/v1alpha1
kind: NodeHealthcheck # error: the nearest is NodeHealthCheck
---
apiVersion: remediation.medik8s.io/v1 # error: write remediation.medik8s.io/v1alpha1
kind: NodeHealthCheck
---
apiVersion: node-orchestrator.io/v1alpha1 # error: write node-orchestrator.dev/v1alpha1
kind: Addon
---
apiVersion: k3s.cattle.io/v1
kind: Addon
spec: {anything: 1}
---
apiVersion: v1
kind: ConfigMap
data: {n: 1}
---
replicas: 2 # error: has no kind
---
apiVersion: v1
kind: List
items:
  - &policy
    apiVersion: node-orchestrator.dev/v1alpha1
    kind: DisruptionPolicy
    metadata: {name: default}
    spec: &budgets
      maxDisrupted: 0 # warning: no node is fenced or updated
  - <<: *policy
    spec:
      <<: *budgets
      gracePeriod: 30 # error: such as 30s
