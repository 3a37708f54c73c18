package kube

import corev1 "k8s.io/api/core/v1"

// Ready reports whether the node's Ready condition is True.
func Ready(node *corev1.Node) bool {
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			return condition.Status == corev1.ConditionTrue
		}
	}
	return false
}

// ControlPlane reports whether the node bears either control-plane role.
func ControlPlane(node *corev1.Node) bool {
	_, current := node.Labels["node-role.kubernetes.io/control-plane"]
	_, legacy := node.Labels["node-role.kubernetes.io/master"]
	return current || legacy
}
