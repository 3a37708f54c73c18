{{- if and .Values.admission.enabled (not .Values.controller.observeOnly) -}}
# The orchestrator issues its own certificate, and fills in caBundle.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: node-orchestrator
webhooks:
  - name: validate.node-orchestrator.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    # An orchestrator that is down must never block an edit.
    failurePolicy: Ignore
    timeoutSeconds: 3
    clientConfig:
      service: {name: node-orchestrator, namespace: {{ quote .Release.Namespace }}, path: /validate}
    # Its own writes are on the way to a power command, and change no spec but by a template's word.
    matchConditions:
      - name: others
        expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:node-orchestrator"
    rules:
      - apiGroups: [fence-agents-remediation.medik8s.io]
        apiVersions: [v1alpha1]
        resources: [fenceagentsremediations, fenceagentsremediationtemplates]
        operations: [CREATE, UPDATE]
      - apiGroups: [remediation.medik8s.io]
        apiVersions: [v1alpha1]
        resources: [nodehealthchecks]
        operations: [CREATE, UPDATE, DELETE]
      - apiGroups: [node-orchestrator.dev]
        apiVersions: [v1alpha1]
        resources: [nodeupdatepolicies]
        operations: [CREATE, UPDATE]
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: node-orchestrator
webhooks:
  - name: default.node-orchestrator.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 3
    clientConfig:
      service: {name: node-orchestrator, namespace: {{ quote .Release.Namespace }}, path: /mutate}
    rules:
      - apiGroups: [fence-agents-remediation.medik8s.io]
        apiVersions: [v1alpha1]
        resources: [fenceagentsremediationtemplates]
        operations: [CREATE, UPDATE]
{{- end }}
