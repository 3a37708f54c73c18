package apply

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

var (
	// ErrUnknownKind means that the API server does not serve a kind. It is not
	// permanent, because a kind appears a moment after its CRD.
	ErrUnknownKind = errors.New("the cluster does not serve this kind")
	// ErrCollision means that an object exists and is not the owner's. It is permanent.
	ErrCollision = errors.New("it exists already")
)

// maxMessage bounds an error's text, which ends up in a status. The API server
// quotes a whole pod template when it refuses to change one.
const maxMessage = 1200

type permanentError struct{ error }

func (e permanentError) Unwrap() error { return e.error }

func permanentf(format string, args ...any) error { return permanentError{fmt.Errorf(format, args...)} }

// Permanent reports whether trying again is useless until a person acts: the
// object is invalid, changes an immutable field, is forbidden to the account,
// or collides with another. Errors name their object, carry the API
// server's message, and never hold the values of a Secret.
func Permanent(err error) bool { return errors.As(err, new(permanentError)) }

// classify names the object in an error of the API, and marks it if it is permanent.
func classify(ref Ref, err error, secrets ...string) error {
	if err == nil {
		return nil
	}
	named := fmt.Errorf("%s: %w", ref, err)
	if text := shorten(redact(err.Error(), secrets)); text != err.Error() {
		named = fmt.Errorf("%s: %s", ref, text)
	}
	if hopeless(err) {
		return permanentError{named}
	}
	return named
}

func hopeless(err error) bool {
	says := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(p string) bool { return strings.Contains(err.Error(), p) })
	}
	if apierrors.IsForbidden(err) {
		// Admission also says "forbidden" about states that pass.
		return !apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) && !says("exceeded quota", "status unknown for quota",
			"error looking up service account", "not yet ready to handle request", "custom resource definition is terminating")
	}
	return apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsRequestEntityTooLargeError(err) ||
		apierrors.IsMethodNotSupported(err) && !says("custom resource definition is terminating") || apierrors.IsUnsupportedMediaType(err) ||
		// Server-side apply reports an unknown field or a wrong type as its own failure.
		says("failed to create typed patch object", "failed to convert new object", "request is too large")
}

func shorten(text string) string {
	if len(text) <= maxMessage {
		return text
	}
	return strings.ToValidUTF8(text[:maxMessage/2]+" [...] "+text[len(text)-maxMessage/2:], "")
}

// secretsOf returns the spellings in which a message may quote a Secret's values.
func secretsOf(obj *unstructured.Unstructured) []string {
	if !isSecret(obj) {
		return nil
	}
	var spellings []string
	data, _, _ := unstructured.NestedStringMap(obj.Object, "data")
	for _, encoded := range data {
		plain, _ := base64.StdEncoding.DecodeString(encoded) // prepare has checked it
		quoted := strconv.Quote(string(plain))
		spellings = append(spellings, encoded, string(plain), strings.TrimSpace(string(plain)), quoted[1:len(quoted)-1])
	}
	slices.SortFunc(spellings, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	return spellings
}

func redact(text string, secrets []string) string {
	const mark = "[redacted]"
	for _, secret := range secrets {
		switch {
		case secret == "":
		case len(secret) < 4 && strings.Trim(strings.ToLower(secret), "abcdefghijklmnopqrstuvwxyz0123456789") == "":
			// Blanking these inside words would ruin the message, and give them away.
			text = regexp.MustCompile(`\b`+secret+`\b`).ReplaceAllLiteralString(text, mark)
		default:
			text = strings.ReplaceAll(text, secret, mark)
		}
	}
	return text
}
