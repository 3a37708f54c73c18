package placement

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	api "node-orchestrator.dev/orchestrator/api/addon/v1alpha1"
)

// For returns the conventions that an Addon sets.
func For(inputs api.Inputs) Conventions {
	given := inputs.Placement
	c := Conventions{
		Tolerations: given.Tolerations, OSType: given.OSType, HashConfig: given.RollOnChange,
		Variant: inputs.Variant, Namespaces: map[string]string{},
	}
	if maps.Copy(c.Namespaces, given.Namespaces); given.Namespace != "" {
		c.Namespaces["*"] = given.Namespace
	}
	for _, entry := range given.ComponentResources {
		if r := entry.ResourceRequirements; r != nil {
			c.Resources = append(c.Resources, ComponentResources{
				entry.ComponentName, &corev1.ResourceRequirements{Limits: quantities(r.Limits), Requests: quantities(r.Requests)},
			})
		}
	}
	return c
}

func quantities(given map[string]resource.Quantity) corev1.ResourceList {
	list := corev1.ResourceList{}
	for name, quantity := range given {
		list[corev1.ResourceName(name)] = quantity
	}
	return list
}
