package:
  apiVersion: node-orchestrator.dev/v1alpha1
  kind: AddonPackage
  metadata: {name: probe-1.0.0, namespace: apps}
  spec:
    name: probe
    version: 1.0.0
    files:
      addon-package.yaml: |
        name: probe
        version: 1.0.0
        components:
          - {name: agent, profile: small, installOrder: 2, image: "probe:1", selfImageRef: SELF}
          - {name: types, installOrder: 1}
      agent/agent.yaml: |
        apiVersion: apps/v1
        kind: DaemonSet
        metadata: {name: probe}
        spec: {template: {spec: {containers: [{name: probe, image: SELF, args: ["${LEVEL^^}", "${EVERY:-1m}", "$${HOME}"]}]}}}
      types/crd.json: |
        {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "probes.example.com"}}
inputsDigest: bfc08510c37bb8582d3ed3a4015bf6a9
addon:
  apiVersion: node-orchestrator.dev/v1alpha1
  kind: Addon
  metadata: {name: probe, namespace: apps, uid: uid-2, creationTimestamp: "2026-03-01T12:00:00Z"}
  spec: {package: probe}
  status:
    revisions:
      - name: 1.0.0-237945eb-1
        revision: 1
        contentID: 237945eb951b0ef1b944d719fa5215a5745c564fd6761650b7dcb5eb1d30217a
        manifestSubstitutions: [{key: LEVEL, value: debug}]
        components: [{name: types, package: probe@1.0.0, profile: default}, {name: agent, package: probe@1.0.0, profile: small}]
        created: "2026-03-01T12:00:00Z"
        succeeded: true
        inputs:
          package: probe
          version: 1.0.0
          profile: small
          substitutions: {LEVEL: debug}
          packageDigest: 3b41f3d1c0d9c53ed0302a8a241e555482ba58e2d7fc86ce70846ce9f6056cf2
