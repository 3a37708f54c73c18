package check

import (
	"context"
	"encoding/base64"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// secret returns a Secret as the API server would store it, or nil if it would refuse it.
// Only the Secrets that our objects use are judged.
func (j *judge) secret(o *Object) *corev1.Secret {
	if secret, ok := j.secrets[o]; ok {
		return secret
	}
	secret := &corev1.Secret{Data: map[string][]byte{}}
	for _, field := range []string{"data", "stringData"} {
		if o.Object[field] == nil {
			continue
		}
		s := textMapSchema()
		// A null is stored as the empty value, not dropped.
		if entries, ok := o.Object[field].(map[string]any); ok {
			for key, value := range entries {
				if value == nil {
					entries[key] = ""
				}
			}
		}
		entries, _ := shaper{findings: &j.findings, o: o, root: &s}.shape(o.Object[field], &s, path{field}).(map[string]any)
		for _, key := range slices.Sorted(maps.Keys(entries)) {
			text, _ := entries[key].(string)
			secret.Data[key] = []byte(text)
			if field == "data" {
				var err error
				if secret.Data[key], err = base64.StdEncoding.DecodeString(text); err != nil {
					j.at(Error, o, path{field, key}, "the value is not base64", "encode it, or move it to stringData")
					o.shapeless = true
				}
			}
		}
	}
	if o.shapeless {
		secret = nil
	}
	if j.secrets == nil {
		j.secrets = map[*Object]*corev1.Secret{}
	}
	j.secrets[o] = secret
	return secret
}

// keyIn is the place of a Secret's entry.
func keyIn(secret *Object, key string) path {
	if plain, _ := secret.Object["stringData"].(map[string]any); plain[key] != nil {
		return path{"stringData", key}
	}
	return path{"data", key}
}

// readSecrets serves devicesource the Secrets that have been found. The others are empty.
type readSecrets map[string]*corev1.Secret

// GetSecret implements devicesource.Secrets.
func (r readSecrets) GetSecret(_ context.Context, _, name string) (*corev1.Secret, error) {
	if secret := r[name]; secret != nil {
		return secret, nil
	}
	return &corev1.Secret{}, nil
}
