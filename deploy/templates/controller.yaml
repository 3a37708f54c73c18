{{- $c := .Values.controller }}
{{- $claim := eq $c.storage.type "claim" }}
{{- $admission := and .Values.admission.enabled (not $c.observeOnly) -}}
apiVersion: apps/v1
kind: {{ ternary "StatefulSet" "Deployment" $claim }}
metadata:
  name: node-orchestrator
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "orchestrator.labels" "controller" | nindent 4 }}
spec:
  replicas: {{ $c.replicas }}
  selector:
    matchLabels: {{- include "orchestrator.labels" "controller" | nindent 6 }}
  {{- if $claim }}
  serviceName: node-orchestrator
  # Or a replica on a dead node would keep the one that could fence it from starting.
  podManagementPolicy: Parallel
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $c.storage.claim.storageClassName }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources: {requests: {storage: {{ quote $c.storage.claim.size }}}}
  {{- else }}
  # An old pod goes first: with as many nodes as replicas, a new one would have nowhere to run.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  {{- end }}
  template:
    metadata:
      labels: {{- include "orchestrator.labels" "controller" | nindent 8 }}
      annotations: {{- include "orchestrator.hash" (list (omit $c "replicas") .Values.admission) | nindent 8 }}
    spec:
      serviceAccountName: node-orchestrator
      terminationGracePeriodSeconds: {{ $c.terminationGracePeriodSeconds }}
      {{- include "orchestrator.servicePod" . | nindent 6 }}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {{- include "orchestrator.labels" "controller" | nindent 18 }}
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: topology.kubernetes.io/zone
                labelSelector:
                  matchLabels: {{- include "orchestrator.labels" "controller" | nindent 20 }}
      containers:
        - name: orchestrator
          args:
            - run
            - --namespace=$(POD_NAMESPACE)
            - --node-name=$(NODE_NAME)
            - --data-dir=/var/lib/node-orchestrator
            - --workflows={{ join "," $c.workflows }}
            - --builtin-drivers={{ $c.builtinDrivers }}
            - --log-level={{ $c.logLevel }}
            {{- if $c.observeOnly }}
            - --observe-only
            {{- end }}
            {{- if $admission }}
            - --admission-addr=:9443
            {{- end }}
            {{- if $c.admin.tlsSecret }}
            - --admin-addr=:8081
            - --admin-tls-cert-file=/etc/node-orchestrator/admin/tls.crt
            - --admin-tls-key-file=/etc/node-orchestrator/admin/tls.key
            {{- end }}
            {{- range $c.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 8080}
            {{- if $admission }}
            - {name: admission, containerPort: 9443}
            {{- end }}
            {{- if $c.admin.tlsSecret }}
            - {name: admin, containerPort: 8081}
            {{- end }}
          {{- include "orchestrator.serviceContainer" . | nindent 10 }}
          resources: {{- toYaml $c.resources | nindent 12 }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/node-orchestrator}
            - {name: tmp, mountPath: /tmp}
            {{- if $c.admin.tlsSecret }}
            - {name: admin-tls, mountPath: /etc/node-orchestrator/admin, readOnly: true}
            {{- end }}
      volumes:
        - {name: tmp, emptyDir: {sizeLimit: 64Mi}}
        {{- if eq $c.storage.type "emptyDir" }}
        - {name: data, emptyDir: {}}
        {{- else if eq $c.storage.type "hostPath" }}
        - {name: data, hostPath: {path: {{ quote $c.storage.hostPath }}, type: Directory}}
        {{- end }}
        {{- with $c.admin.tlsSecret }}
        - {name: admin-tls, secret: {secretName: {{ quote . }}}}
        {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: node-orchestrator
  namespace: {{ quote .Release.Namespace }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "orchestrator.labels" "controller" | nindent 6 }}
---
apiVersion: v1
kind: Service
metadata:
  name: node-orchestrator
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "orchestrator.labels" "controller" | nindent 4 }}
spec:
  selector: {{- include "orchestrator.labels" "controller" | nindent 4 }}
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
    {{- if $admission }}
    - {name: admission, port: 443, targetPort: admission}
    {{- end }}
    {{- if $c.admin.tlsSecret }}
    - {name: admin, port: 8081, targetPort: admin}
    {{- end }}
