package addon

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"node-orchestrator.dev/orchestrator/actions/apply"
	machine "node-orchestrator.dev/orchestrator/fsm/addon"
	"node-orchestrator.dev/orchestrator/internal/addon/render"
)

// The reasons for which a step waits or fails, besides the machine's own.
const (
	reasonNotReady   = "NotReady"
	reasonUnreadable = "CannotObserve"
	reasonRejected   = "Rejected"
	reasonForbidden  = "Forbidden"
	reasonCollision  = "Collision"
	reasonTaskFailed = "TaskFailed"
	reasonHeldBack   = "NodesDisrupted"
	reasonInvalid    = "InvalidSpec"
)

// finalError is one that no further attempt will mend.
type finalError struct{ error }

func (e finalError) Unwrap() error { return e.error }

func finalf(format string, values ...any) error { return finalError{fmt.Errorf(format, values...)} }

func final(err error) bool { return errors.As(err, new(finalError)) || apply.Permanent(err) }

// rendered classifies an error of the renderer.
func rendered(ctx context.Context, err error) error {
	if err == nil || errors.Is(err, render.ErrLookup) || ctx.Err() != nil {
		return err
	}
	return finalError{err}
}

// problem describes an error for the checkpoint and the status.
func (s *session) problem(err error) machine.Problem {
	reason := reasonRejected
	switch {
	case !final(err):
		reason = machine.CodeRetry
	case errors.Is(err, apply.ErrCollision):
		reason = reasonCollision
	case apierrors.IsForbidden(err):
		reason = reasonForbidden
	case !apply.Permanent(err):
		reason = reasonTaskFailed
	}
	return machine.Problem{Reason: reason, Message: s.hidden.scrub(err.Error())}
}

// scrubber takes parameters' values out of the texts of templates and servers.
type scrubber struct {
	// names maps each spelling of a value to its parameter.
	names map[string]string
	// strict is set if there are secrets, which a template may have changed beyond recognition.
	strict bool
}

const (
	// shortValue is the length below which a value from the spec is too common a word to hide.
	shortValue = 4
	maxMessage = 1000
)

func (h *scrubber) hide(values map[string]string, secret bool) {
	if h.names == nil {
		h.names = map[string]string{}
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		value := values[name]
		h.strict = h.strict || secret
		quoted := strconv.Quote(value)
		spellings := []string{value, strings.TrimSpace(value), quoted[1 : len(quoted)-1]}
		if secret {
			spellings = append(spellings, base64.StdEncoding.EncodeToString([]byte(value)), strings.ToLower(value), strings.ToUpper(value))
		} else if _, err := strconv.ParseBool(value); err == nil || len(value) < shortValue {
			continue
		}
		for _, spelling := range spellings {
			if spelling != "" {
				h.names[spelling] = name
			}
		}
	}
}

// scrub also shortens the text, since it is stored in an annotation.
func (h *scrubber) scrub(text string) string {
	if h.strict {
		quotedValue := regexp.MustCompile(`((?:Invalid|Unsupported|Duplicate) value: )("(\\.|[^"\\])*"|-?[0-9.]+|(?s:\S*[{\[].*[}\]]))`)
		text = quotedValue.ReplaceAllString(text, "${1}<hidden>")
	}
	longestFirst := slices.SortedFunc(maps.Keys(h.names), func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	var out strings.Builder
	for at := 0; at < len(text); {
		i := slices.IndexFunc(longestFirst, func(value string) bool {
			// A short value counts only as a word: blanking it inside others would give it away.
			return strings.HasPrefix(text[at:], value) && (len(value) >= shortValue || !wordAt(text, at-1) && !wordAt(text, at+len(value)))
		})
		if i < 0 {
			out.WriteByte(text[at])
			at++
			continue
		}
		out.WriteString("<" + h.names[longestFirst[i]] + ">")
		at += len(longestFirst[i])
	}
	return shorten(strings.ReplaceAll(out.String(), "\n", "; "), maxMessage)
}

func wordAt(text string, i int) bool {
	return i >= 0 && i < len(text) && (unicode.IsLetter(rune(text[i])) || unicode.IsDigit(rune(text[i])))
}

// shorten keeps both ends, because a server's reason comes after what it quotes.
func shorten(text string, limit int) string {
	if len(text) > limit {
		text = text[:limit/2] + " [...] " + text[len(text)-limit/2:]
	}
	return strings.ToValidUTF8(text, "")
}
