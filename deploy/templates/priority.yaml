{{- if hasPrefix "system-" .Values.priorityClassName }}
{{- $namespaces := list .Release.Namespace }}
{{- if .Values.agent.enabled }}{{ $namespaces = append $namespaces .Values.agent.namespace }}{{ end }}
{{- range without (uniq $namespaces) "kube-system" }}
---
# Some clusters admit a pod of a system priority class only where a quota covers that class. This one limits nothing.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: node-orchestrator-critical-pods
  namespace: {{ quote . }}
spec:
  hard: {pods: 1G}
  scopeSelector:
    matchExpressions: [{scopeName: PriorityClass, operator: In, values: [{{ quote $.Values.priorityClassName }}]}]
{{- end }}
{{- end }}
{{- if ne .Values.flowSchema false }}
---
# Our Leases are served with Kubernetes' own. Queued behind every workload's requests, they would lapse when the API server is overloaded.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: node-orchestrator-leader-election
spec:
  priorityLevelConfiguration: {name: leader-election}
  matchingPrecedence: 200
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        {{- range list "node-orchestrator" "node-orchestrator-addons" }}
        - {kind: ServiceAccount, serviceAccount: {name: {{ . }}, namespace: {{ quote $.Release.Namespace }}}}
        {{- end }}
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          verbs: [get, list, watch, create, update]
          namespaces: [{{ quote .Release.Namespace }}]
{{- end }}
