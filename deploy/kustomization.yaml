# The chart with its default values. Apply deploy/crds first, since this holds a DisruptionPolicy.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - manifests/namespace.yaml
  - manifests/controller.yaml
  # - manifests/agent.yaml    # the node agent, for Bottlerocket
  # - manifests/addons.yaml   # the add-on workflow, for Addons in the namespace default
images:
  - name: node-orchestrator
    newName: node-orchestrator # where you have pushed the image
