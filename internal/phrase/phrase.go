// Package phrase words the lists, counts and times that messages hold, so that they read alike everywhere.
package phrase

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Few names at most shown of the names, and counts the rest: "a, b and 3 more".
func Few(names []string, shown int) string { return FewOf(names, shown, len(names)) }

// FewOf is Few for a caller that has collected only the first of total names.
func FewOf(names []string, shown, total int) string {
	names = names[:min(shown, len(names))]
	text := strings.Join(names, ", ")
	if total > len(names) {
		text += " " + more(total-len(names))
	}
	return text
}

// FewLines returns at most shown of the lines, and then one that counts the rest. It leaves its argument as it is.
func FewLines(lines []string, shown int) []string {
	if len(lines) <= shown {
		return lines
	}
	return append(lines[:shown:shown], more(len(lines)-shown))
}

func more(n int) string { return "and " + strconv.Itoa(n) + " more" }

// Count gives a number its noun, which must have a regular plural: "1 day", "2 days".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}

// Stamp writes a time as RFC 3339 in UTC, to the second. The command line finds such stamps in messages, and shows them in local time.
func Stamp(at time.Time) string { return at.UTC().Format(time.RFC3339) }

// Note goes after a sentence, and quotes somebody else's words, of which a record has room for only so many. A bare "true" says nothing.
func Note(words string) string {
	if words == "" || words == "true" {
		return ""
	}
	return ": " + Clip(words, 300)
}

// Clip keeps at most so many characters of a text.
func Clip(text string, most int) string {
	if len(text) <= most {
		return text
	}
	return fmt.Sprintf("%.*s", most, text)
}
