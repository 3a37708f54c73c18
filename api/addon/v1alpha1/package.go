package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// AddonPackageSpec is one version of a package.
type AddonPackageSpec struct {
	// Name is what an Addon gives as its package.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Name string `json:"name"`
	// Version is that of the package: KUDO's operatorVersion.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=128
	Version string `json:"version"`
	// AppVersion is that of the software which the package installs.
	// +kubebuilder:validation:MaxLength=128
	AppVersion string `json:"appVersion,omitempty"`
	// Files maps each path in the package, such as templates/service.yaml, to its text.
	// +kubebuilder:validation:MinProperties=1
	// +kubebuilder:validation:MaxProperties=2048
	Files map[string]string `json:"files"`
}

// AddonPackage holds the files of a KUDO package, or of a folder of plain
// manifests, for the Addons of its namespace. It cannot be changed.
//
// +kubebuilder:object:root=true
// +kubebuilder:printcolumn:name=Package,type=string,JSONPath=`.spec.name`
// +kubebuilder:printcolumn:name=Version,type=string,JSONPath=`.spec.version`
// +kubebuilder:printcolumn:name=App,type=string,JSONPath=`.spec.appVersion`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type AddonPackage struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="a package cannot be changed; add a new version"
	Spec AddonPackageSpec `json:"spec"`
}

// AddonPackageList is a list of AddonPackages.
//
// +kubebuilder:object:root=true
type AddonPackageList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []AddonPackage `json:"items"`
}
