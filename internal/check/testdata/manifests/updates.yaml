apiVersion: node-orchestrator.dev/v1alpha1
kind: NodeUpdatePolicy
metadata: {name: schema}
spec:
  selector: {}
  windows:
    - start: "22:00"
      end: "25:00" # error: should match
      timeZone: Europe/Bonn # error: time zone
---
apiVersion: node-orchestrator.dev/v1alpha1
kind: NodeUpdatePolicy
metadata: {name: parse}
spec:
  selector: {}
  maxUnavailable: 0% # warning: no node is ever updated
  backoff: 0s # error: more than zero
  notify:
    urlFrom: {name: hook, key: link} # error: has no value for link
---
apiVersion: v1
kind: Secret
metadata: {name: hook, namespace: fencing}
stringData: {url: "http://127.0.0.1/hunter2"}
