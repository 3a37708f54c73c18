apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Name }}
data:
  interval: {{ .Params.INTERVAL }}s
