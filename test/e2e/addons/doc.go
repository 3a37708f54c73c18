// Package addons tests the add-on workflow end to end: the built binary, with
// only the documented permissions, on a real control plane with simulated kubelets.
package addons
