package apply

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"maps"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

const (
	fieldManager = "node-orchestrator"

	// ownerAnnotation holds the namespace and name of the add-on that owns an object.
	ownerAnnotation = "node-orchestrator.dev/applied-by"
	// digestAnnotation identifies what was last applied, metadata aside.
	digestAnnotation = "node-orchestrator.dev/applied-digest"
	adoptAnnotation  = "capi-operator.openshift.io/adopt-existing"
)

func (o Owner) mark() string { return o.Namespace + "/" + o.Name }

func isSecret(obj *unstructured.Unstructured) bool {
	return obj.GetAPIVersion() == "v1" && obj.GetKind() == "Secret"
}

// prepare returns what is sent to the API server for obj, which it leaves unchanged.
func (c *Client) prepare(obj *unstructured.Unstructured, at Ref) (*unstructured.Unstructured, error) {
	// Unlike DeepCopy this takes any Go value, and it gives numbers the types that a live object has.
	want := &unstructured.Unstructured{}
	text, err := json.Marshal(obj.Object)
	if err == nil {
		err = utiljson.Unmarshal(text, &want.Object)
	}
	if err != nil {
		return nil, permanentf("%s: %w", at, err)
	}
	want.SetNamespace(at.Namespace)
	delete(want.Object, "status")
	dropBlankProtocols(want.Object)
	// A manifest that was exported from a cluster has these.
	for _, field := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink"} {
		unstructured.RemoveNestedField(want.Object, "metadata", field)
	}
	annotations, _, err := unstructured.NestedNullCoercingStringMap(want.Object, "metadata", "annotations")
	if err != nil {
		return nil, permanentf("%s: every annotation must be a string", at)
	}
	if annotations == nil {
		annotations = map[string]string{}
	}
	delete(annotations, adoptAnnotation)
	delete(annotations, kudoLastApplied)
	annotations[ownerAnnotation] = c.owner.mark()
	if isSecret(want) {
		// A Secret gets no digest, against which a password could be guessed.
		if err := foldStringData(want, at); err != nil {
			return nil, err
		}
	} else {
		body := maps.Clone(want.Object)
		delete(body, "metadata")
		text, _ = json.Marshal(body) // it has just been JSON
		sum := sha256.Sum256(text)
		annotations[digestAnnotation] = hex.EncodeToString(sum[:16])
	}
	want.SetAnnotations(annotations)
	return want, nil
}

// foldStringData moves stringData into data. The API server would do so too,
// but record no owner for the keys, and then neither prune them nor show drift.
func foldStringData(secret *unstructured.Unstructured, at Ref) error {
	data := map[string]any{}
	for _, field := range []string{"data", "stringData"} {
		entries, isMap := secret.Object[field].(map[string]any)
		if !isMap && secret.Object[field] != nil {
			return permanentf("%s: %s must be a map", at, field)
		}
		for key, value := range entries {
			text, isText := value.(string)
			if !isText && value != nil {
				return permanentf("%s: %s.%s must be a string; quote it", at, field, key)
			}
			plain := []byte(text)
			if field == "data" {
				var err error
				if plain, err = base64.StdEncoding.DecodeString(text); err != nil {
					return permanentf("%s: data.%s is not base64", at, key)
				}
			}
			data[key] = base64.StdEncoding.EncodeToString(plain)
		}
		delete(secret.Object, field)
	}
	if len(data) > 0 {
		secret.Object["data"] = data
	}
	return nil
}

// dropBlankProtocols removes what a template leaves for an unset parameter. A
// port's protocol is part of its key, and a blank one never matches the stored "TCP".
func dropBlankProtocols(node any) {
	switch node := node.(type) {
	case map[string]any:
		ports, _ := node["ports"].([]any)
		for _, item := range ports {
			if port, isMap := item.(map[string]any); isMap && (port["protocol"] == nil || port["protocol"] == "") {
				delete(port, "protocol")
			}
		}
		for _, child := range node {
			dropBlankProtocols(child)
		}
	case []any:
		for _, child := range node {
			dropBlankProtocols(child)
		}
	}
}
