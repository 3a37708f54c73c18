apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Name }}
spec:
  replicas: {{ .Params.REPLICAS }}
  selector:
    matchLabels:
      kudo.dev/instance: {{ .Name }}
  template:
    spec:
      terminationGracePeriodSeconds: 0
      containers:
        - name: web
          image: shop:{{ .OperatorVersion }}
      volumes:
        - name: config
          configMap:
            name: {{ .Name }}
