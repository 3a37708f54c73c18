package addon

import (
	"cmp"
	"context"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"node-orchestrator.dev/orchestrator/actions/apply"
	addons "node-orchestrator.dev/orchestrator/api/addon/v1alpha1"
	own "node-orchestrator.dev/orchestrator/api/v1alpha1"
	machine "node-orchestrator.dev/orchestrator/fsm/addon"
	"node-orchestrator.dev/orchestrator/internal/addon/render"
)

const addonKind = "Addon"

func (s *session) selfRef() apply.Ref {
	return apply.Ref{APIVersion: addons.GroupVersion.String(), Kind: addonKind, Namespace: s.addon.Namespace, Name: s.addon.Name}
}

func (s *session) childRef(child *render.Child) apply.Ref {
	ref := s.selfRef()
	ref.Name = child.Name
	return ref
}

func (s *session) childSecretRef(child *render.Child) apply.Ref {
	return secretRef(s.addon.Namespace, child.Name+"-addon-parameters")
}

// secretive reports whether a child's parameters may derive from a secret, and so must stay out of its spec.
func (b *build) secretive() bool { return len(b.secrets) > 0 || b.seeded }

// checkNested refuses an Addon among a package's objects that would run as
// another account. Its objects would be applied with permissions that this one lacks.
func (s *session) checkNested(o *object) error {
	ref, owner := apply.RefOf(o), ownerOf(s.addon)
	if identityOf(ref).kind != identityOf(s.selfRef()).kind {
		return nil
	}
	account, _, _ := unstructured.NestedString(o.Object, "spec", "serviceAccountName")
	if cmp.Or(ref.Namespace, owner.Namespace) != owner.Namespace || cmp.Or(account, "default") != owner.ServiceAccount || ref.Name == owner.Name {
		return finalf("%s: a child must have a name of its own, and its parent's namespace and serviceAccountName (%s)", ref, owner.ServiceAccount)
	}
	// Left out, the field would keep the value that somebody else gave it.
	return unstructured.SetNestedField(o.Object, owner.ServiceAccount, "spec", "serviceAccountName")
}

// childOf returns the Addon of a KudoOperator task. It inherits its parent's account, placement and limits.
func (s *session) childOf(b *build, child *render.Child) *object {
	spec := *s.addon.Spec.DeepCopy()
	spec.ServiceAccountName = ownerOf(s.addon).ServiceAccount
	spec.Inputs = addons.Inputs{
		Package: child.Package.Name, Version: child.Package.OperatorVersion, AppVersion: child.Package.AppVersion,
		Parameters: child.Params, Variant: b.pinned.Variant, Placement: *b.pinned.Placement.DeepCopy(),
	}
	if b.secretive() {
		spec.Parameters, spec.ParametersSecret = nil, s.childSecretRef(child).Name
	}
	o := s.newObject(s.childRef(child))
	o.Object["spec"], _ = runtime.DefaultUnstructuredConverter.ToUnstructured(&spec) // A pointer to a struct always converts.
	return o
}

func (s *session) getChild(ctx context.Context, child *render.Child) (*addons.Addon, error) {
	found, err := s.getStatus(ctx, s.childRef(child))
	if found == nil {
		return nil, err
	}
	typed := &addons.Addon{}
	return typed, runtime.DefaultUnstructuredConverter.FromUnstructured(found.Object, typed)
}

func (e *effect) child(ctx context.Context, child *render.Child) error {
	if e.build.secretive() {
		data := map[string][]byte{}
		for name, value := range child.Params {
			data[name] = []byte(value)
		}
		if err := e.putSecret(ctx, e.childSecretRef(child), corev1.SecretTypeOpaque, data); err != nil {
			return err
		}
	}
	found, err := e.getChild(ctx, child)
	if err != nil {
		return err
	}
	wanted := e.marked(e.childOf(e.build, child))
	if found != nil {
		_, asked := found.Annotations[own.RetryAnnotation]
		record, again := RecordOf(found), found.Annotations[attemptAnnotation] == e.attemptOf(e.run, e.step).String()
		if again && asked || !again && record != nil && record.State == machine.Failed {
			annotate(wanted, own.RetryAnnotation, "its parent "+e.addon.Name+" tries again")
		}
	}
	return e.write(ctx, wanted)
}

// observeChild reads the child's checkpoint, which changes in the same write as its requests.
func (s *session) observeChild(ctx context.Context, b *build, child *render.Child) (machine.Observation, error) {
	ref := s.childRef(child)
	found, err := s.getChild(ctx, child)
	if found == nil || err != nil {
		return due("%s does not exist", ref), err
	}
	record, status := RecordOf(found), found.Status
	behind := record == nil || record.Data.Generation != found.Generation || requestOf(found).Type != "" || found.DeletionTimestamp != nil
	if !behind && record.Data.Refusal == "" && b.secretive() {
		// A change to its Secret leaves the child's generation as it is.
		params, err := s.get(ctx, s.childSecretRef(child))
		if params == nil {
			return due("%s does not exist", s.childSecretRef(child)), err
		}
		values := map[string]string{}
		for name, value := range dataOf(params) {
			values[name] = string(value)
		}
		behind = status.Accepted == nil || !maps.Equal(status.Accepted.SecretDigests, secretDigests(found.UID, values))
	}
	switch {
	case behind:
		return waiting(fmt.Sprintf("%s has not taken up its spec yet", ref)), nil
	case record.Data.Refusal != "":
		return waiting(fmt.Sprintf("%s is refused: %s", ref, record.Data.Refusal)), nil
	case record.State == machine.Failed:
		return machine.Observation{}, finalf("%s: %s", ref, record.Reason)
	case !record.Data.Run.Complete() || record.Data.Owed != nil:
		return waiting(fmt.Sprintf("%s: %s is running", ref, record.Data.Run.Title())), nil
	}
	return done(), nil
}
