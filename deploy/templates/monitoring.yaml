{{- $m := .Values.monitoring }}
{{- if $m.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: node-orchestrator
  namespace: {{ quote .Release.Namespace }}
  labels: {{- toYaml $m.labels | nindent 4 }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: node-orchestrator}
  endpoints:
    # The metrics that keep NHC's labels have a namespace of their own.
    - {port: metrics, honorLabels: true}
{{- end }}
{{- if $m.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: node-orchestrator
  namespace: {{ quote .Release.Namespace }}
  labels: {{- toYaml $m.labels | nindent 4 }}
spec: {{- .Files.Get "monitoring/alerts.yaml" | trim | nindent 2 }}
{{- end }}
{{- if $m.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: node-orchestrator-dashboard
  namespace: {{ quote .Release.Namespace }}
  labels: {grafana_dashboard: "1"}
data:
  node-orchestrator.json: {{ .Files.Get "monitoring/dashboard.json" | quote }}
{{- end }}
