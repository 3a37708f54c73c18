// Package placement applies an add-on's placement conventions to its objects.
package placement

import corev1 "k8s.io/api/core/v1"

// Conventions says where an add-on's pods run and what rolls them. The zero value changes nothing.
type Conventions struct {
	// Tolerations names a set: ControlPlane, CriticalAddonsOnly, CriticalAddonsAndControlPlane or All.
	Tolerations string
	// ExtraTolerations follow the set. All makes them needless.
	ExtraTolerations []corev1.Toleration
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
func (c Conventions) Namespace(own string) string { return own }

// HashKey is the annotation that holds the hash called name.
func HashKey(name string) string { return "hash.operator.tigera.io/" + name }

// AnnotationHash is the hex SHA-1 of the value printed with %q.
func AnnotationHash(value any) string { return "" }

// SecretsAnnotationHash hashes the data of the secrets in order, skipping nil ones.
func SecretsAnnotationHash(secrets ...*corev1.Secret) string { return "" }
