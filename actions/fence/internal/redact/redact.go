// Package redact keeps the end of a program's output, without its secrets.
package redact

import (
	"bytes"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	mark = "[redacted]"
	// window is how much output a Tail keeps, besides its margin.
	window = 8 << 10
	// minFragment is the shortest piece of a secret that is worth hiding.
	minFragment = 4
)

// Secrets is a set of values to hide, each in all its spellings.
type Secrets struct {
	patterns [][]byte
	longest  int
}

// New returns the set that hides values.
func New(values []string) *Secrets {
	s := &Secrets{}
	seen := map[string]bool{"": true}
	for _, value := range values {
		for _, spelling := range spellings(value) {
			if !seen[spelling] {
				seen[spelling] = true
				s.patterns = append(s.patterns, []byte(spelling))
				s.longest = max(s.longest, len(spelling))
			}
		}
	}
	return s
}

// Tail is a writer that keeps the end of its input in bounded memory.
type Tail struct {
	secrets *Secrets
	data    []byte
	cut     bool
}

// Tail returns an empty Tail.
func (s *Secrets) Tail() *Tail { return &Tail{secrets: s} }

// Write never fails.
func (t *Tail) Write(p []byte) (int, error) {
	keep := window + t.secrets.longest
	t.data = append(t.data, p...)
	if len(t.data) > 2*keep {
		t.data = t.data[:copy(t.data, t.data[len(t.data)-keep:])]
		t.cut = true
	}
	return len(p), nil
}

// Raw returns what was kept, secrets included. It is for parsing, never for showing.
func (t *Tail) Raw() []byte { return t.data }

// String returns what was kept, redacted and printable.
func (t *Tail) String() string {
	hidden := t.secrets.find(t.data)
	i := 0
	if t.cut {
		// The margin may begin with the unrecognisable rest of a secret.
		i = t.secrets.longest
	}
	var out strings.Builder
	for i < len(t.data) {
		if hidden[i] {
			out.WriteString(mark)
			for i < len(t.data) && hidden[i] {
				i++
			}
			continue
		}
		r, size := utf8.DecodeRune(t.data[i:])
		i += size
		switch {
		case r == '\n' || unicode.IsPrint(r):
			out.WriteRune(r)
		case unicode.IsSpace(r):
			out.WriteByte(' ')
		default:
			out.WriteRune(utf8.RuneError)
		}
	}
	return strings.TrimSpace(out.String())
}

// find marks bytes instead of replacing text, so that hiding one secret cannot
// spoil the match of another that overlaps it.
func (s *Secrets) find(data []byte) []bool {
	hidden := make([]bool, len(data))
	for _, pattern := range s.patterns {
		done := 0
		hide := func(from, to int) {
			for done = max(done, from); done < to; done++ {
				hidden[done] = true
			}
		}
		for from := 0; ; from++ {
			at := bytes.Index(data[from:], pattern)
			if at < 0 {
				break
			}
			from += at
			hide(from, from+len(pattern))
		}
		// A program may be killed halfway through printing a secret.
		for n := min(len(pattern)-1, len(data)); n >= minFragment; n-- {
			if bytes.HasSuffix(data, pattern[:n]) {
				hide(len(data)-n, len(data))
				break
			}
		}
	}
	return hidden
}

// Last returns at most limit bytes from the end of text, marking a cut.
func Last(text string, limit int) string {
	const ellipsis = "..."
	if len(text) <= limit {
		return text
	}
	if limit < len(ellipsis) {
		return ""
	}
	from := len(text) - limit + len(ellipsis)
	for from < len(text) && !utf8.RuneStart(text[from]) {
		from++
	}
	return ellipsis + text[from:]
}
