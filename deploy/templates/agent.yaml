{{- if .Values.agent.enabled }}
{{- $a := .Values.agent }}
{{- $linux := eq $a.platform "linux" }}
{{- $tag := include "orchestrator.tag" . }}
{{- if $linux }}{{ $tag = printf "%s-agents" (trimSuffix "-agents" $tag) }}{{ end -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: node-orchestrator-agent
  namespace: {{ quote $a.namespace }}
  labels: {{- include "orchestrator.labels" "agent" | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "orchestrator.labels" "agent" | nindent 6 }}
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  template:
    metadata:
      labels: {{- include "orchestrator.labels" "agent" | nindent 8 }}
      annotations: {{- include "orchestrator.hash" $a | nindent 8 }}
    spec:
      serviceAccountName: node-orchestrator-agent
      {{- include "orchestrator.pod" . | nindent 6 }}
      {{- $nodes := ternary (dict "kubernetes.io/os" "linux") (dict "bottlerocket.aws/updater-interface-version" "2.0.0") $linux }}
      nodeSelector: {{- $a.nodeSelector | default $nodes | toYaml | nindent 8 }}
      tolerations:
        - operator: Exists
      hostPID: {{ $linux }}
      containers:
        - name: agent
          image: {{ printf "%s:%s" .Values.image.repository ($a.imageTag | default $tag) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - agent
            - --node-name=$(NODE_NAME)
            {{- if $linux }}
            - {{ printf "--sentinel=/sentinel/%s" (base $a.linux.sentinel) | quote }}
            - {{ printf "--reboot-command=nsenter --mount=/proc/1/ns/mnt -- %s" $a.linux.rebootCommand | quote }}
            {{- else }}
            - --api-socket=/run/api.sock
            {{- end }}
            {{- if $a.noop }}
            - --noop
            {{- end }}
            {{- range $a.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
          resources: {{- toYaml $a.resources | nindent 12 }}
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            {{- if $linux }}
            privileged: true
            {{- else }}
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seLinuxOptions: {user: system_u, role: system_r, type: super_t, level: s0}
            {{- end }}
          volumeMounts:
            - {name: host, mountPath: {{ ternary "/sentinel" "/run/api.sock" $linux }}, readOnly: {{ $linux }}}
      volumes:
        {{- if $linux }}
        - {name: host, hostPath: {path: {{ dir $a.linux.sentinel | quote }}, type: Directory}}
        {{- else }}
        - {name: host, hostPath: {path: /run/api.sock, type: Socket}}
        {{- end }}
{{- end }}
