{{- if .Values.disruptionPolicy.create -}}
apiVersion: node-orchestrator.dev/v1alpha1
kind: DisruptionPolicy
metadata:
  name: default
spec: {{- toYaml .Values.disruptionPolicy.spec | nindent 2 }}
{{- end }}
