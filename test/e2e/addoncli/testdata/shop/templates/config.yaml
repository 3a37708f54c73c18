apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Name }}
data:
  greeting: {{ quote .Params.GREETING }}
  url: "db://shop:{{ .Params.PASSWORD }}@{{ .Params.REGION }}"
  start.sh: |
    exec shop --home "${HOME}"
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Name }}
stringData:
  password: {{ quote .Params.PASSWORD }}
  token: {{ randAlphaNum 24 | quote }}
