apiVersion: v1
kind: Service
metadata:
  name: {{ .Name }}-metrics
spec:
  clusterIP: None
  selector: {app: "{{ .Name }}"}
  ports:
    - {name: metrics, port: 9100}
