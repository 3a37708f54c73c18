// Package placement applies an add-on's placement conventions to its objects.
package placement

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"

	"node-orchestrator.dev/orchestrator/internal/addon/manifest"
)

// Conventions says where an add-on's pods run and what rolls them. The zero value changes nothing.
type Conventions struct {
	// Tolerations names a set: ControlPlane, CriticalAddonsOnly, CriticalAddonsAndControlPlane or All.
	Tolerations string
	// OSType is linux, windows, any or empty.
	OSType string
	// Resources go to containers by component name; the first entry with requirements wins.
	Resources []ComponentResources
	// HashConfig puts hashes of the ConfigMaps and Secrets that a pod reads, by volume or environment, on its template.
	HashConfig bool
	// Hashes are further pod template annotations, such as a certificate's: HashKey(name) to AnnotationHash(value).
	Hashes map[string]string
	// Variant picks the target namespace out of Namespaces; the key "*" serves any other variant.
	Variant    string
	Namespaces map[string]string
}

// ComponentResources names a container, workload or component of a plain package.
type ComponentResources struct {
	Name         string
	Requirements *corev1.ResourceRequirements
}

// Namespace is the variant's target namespace, or own.
func (c Conventions) Namespace(own string) string {
	return cmp.Or(c.Namespaces[c.Variant], c.Namespaces["*"], own)
}

// Check refuses values that mean nothing.
func (c Conventions) Check() error {
	if c.Tolerations != "" && Tolerations(c.Tolerations) == nil {
		return fmt.Errorf("the tolerations %q are not ControlPlane, CriticalAddonsOnly, CriticalAddonsAndControlPlane or All", c.Tolerations)
	}
	if !slices.Contains([]string{"", "any", "linux", "windows"}, c.OSType) {
		return fmt.Errorf("the OS type %q is not linux, windows or any", c.OSType)
	}
	if target := c.Namespace(""); target != "" && len(validation.IsDNS1123Label(target)) > 0 {
		return fmt.Errorf("the target namespace %q is not a valid name", target)
	}
	return nil
}

// Tolerations returns the set of that name, or nil.
func Tolerations(set string) []corev1.Toleration {
	controlPlane := []corev1.Toleration{
		{Key: "node-role.kubernetes.io/master", Effect: corev1.TaintEffectNoSchedule},
		{Key: "node-role.kubernetes.io/control-plane", Effect: corev1.TaintEffectNoSchedule},
	}
	critical := corev1.Toleration{Key: "CriticalAddonsOnly", Operator: corev1.TolerationOpExists}
	switch set {
	case "ControlPlane":
		return controlPlane
	case "CriticalAddonsOnly":
		return []corev1.Toleration{critical}
	case "CriticalAddonsAndControlPlane":
		return append(controlPlane, critical)
	case "All":
		return []corev1.Toleration{
			critical,
			{Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule},
			{Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute},
		}
	}
	return nil
}

// Requirements returns those of the first entry of that name which has any, or nil. Nothing is merged.
func (c Conventions) Requirements(name string) *corev1.ResourceRequirements {
	for _, entry := range c.Resources {
		if entry.Name == name && entry.Requirements != nil {
			return entry.Requirements
		}
	}
	return nil
}

// Apply sets tolerations, OS type and resources on an object that has a pod spec.
// component is the part of a plain package that it belongs to, if any.
func (c Conventions) Apply(object *unstructured.Unstructured, component string) error {
	spec := manifest.PodSpec(object)
	if spec == nil {
		return nil
	}
	if c.OSType == "linux" || c.OSType == "windows" {
		manifest.Set(spec, c.OSType, "nodeSelector", corev1.LabelOSStable)
	}
	for _, toleration := range Tolerations(c.Tolerations) {
		wanted, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&toleration)
		if err != nil {
			return err
		}
		same := func(have map[string]any) bool { return reflect.DeepEqual(have, wanted) }
		if !slices.ContainsFunc(manifest.Maps(spec, "tolerations"), same) {
			list, _ := spec["tolerations"].([]any)
			spec["tolerations"] = append(list, wanted)
		}
	}
	shared := cmp.Or(c.Requirements(object.GetName()), c.Requirements(component))
	for _, field := range []string{"initContainers", "containers"} {
		for _, container := range manifest.Maps(spec, field) {
			name, _ := container["name"].(string)
			requirements := c.Requirements(name)
			if field == "containers" {
				requirements = cmp.Or(requirements, shared)
			}
			if requirements == nil {
				continue
			}
			var err error
			if container["resources"], err = runtime.DefaultUnstructuredConverter.ToUnstructured(requirements); err != nil {
				return err
			}
		}
	}
	return nil
}
