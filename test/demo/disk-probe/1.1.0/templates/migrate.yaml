apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Name }}-migrate
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: migrate
          image: simulated:{{ .OperatorVersion }}
