apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Name }}-migrate
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: migrate
          image: shop:{{ .OperatorVersion }}
