apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Name }}
spec:
  selector:
    matchLabels: {app: "{{ .Name }}"}
  updateStrategy:
    rollingUpdate: {maxUnavailable: 50%}
  template:
    metadata:
      labels: {app: "{{ .Name }}"}
    spec:
      containers:
        - name: probe
          image: simulated:{{ .OperatorVersion }}
          volumeMounts:
            - {name: settings, mountPath: /etc/disk-probe}
      volumes:
        - name: settings
          configMap: {name: "{{ .Name }}"}
