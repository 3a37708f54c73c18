package apply

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"
)

func ours(entry metav1.ManagedFieldsEntry) bool {
	return entry.Manager == fieldManager && entry.Operation == metav1.ManagedFieldsOperationApply && entry.Subresource == ""
}

// fieldsOf returns the fields that an entry's manager owns.
func fieldsOf(entry metav1.ManagedFieldsEntry) (*fieldpath.Set, error) {
	set := fieldpath.NewSet()
	if entry.FieldsV1 == nil {
		return set, nil
	}
	return set, set.FromJSON(entry.FieldsV1.GetRawReader())
}

// selects reports whether an element of a path names an item of a list. A
// manifest may leave part of the key to a default, as with a port's protocol.
func selects(element fieldpath.PathElement, item any) bool {
	if element.Value != nil {
		return value.Equals(*element.Value, value.NewValueInterface(item))
	}
	fields, isMap := item.(map[string]any)
	return isMap && element.Key != nil && !slices.ContainsFunc(*element.Key, func(key value.Field) bool {
		if fields[key.Name] == nil {
			return key.Name == "protocol" && !value.Equals(key.Value, value.NewValueInterface("TCP"))
		}
		return !value.Equals(key.Value, value.NewValueInterface(fields[key.Name]))
	})
}

// follow returns how many elements of a path exist in a manifest.
func follow(node any, path fieldpath.Path) int {
	for depth, element := range path {
		found := false
		switch parent := node.(type) {
		case map[string]any:
			if element.FieldName != nil {
				node, found = parent[*element.FieldName]
			}
		case []any:
			if i := slices.IndexFunc(parent, func(item any) bool { return selects(element, item) }); i >= 0 {
				node, found = parent[i], true
			}
		}
		if !found {
			return depth
		}
	}
	return len(path)
}
