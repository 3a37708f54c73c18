package redact

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"html"
	"net/url"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
)

// spellings lists the ways in which agents and their tools print a value.
func spellings(value string) []string {
	query := url.QueryEscape(value)
	percent := strings.ReplaceAll(query, "+", "%20")
	goJSON, _ := json.Marshal(value)
	goQuoted := strconv.Quote(value)
	xmlText := strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace(value)
	xmlAttribute := strings.ReplaceAll(xmlText, `"`, "&quot;")
	all := []string{
		value,
		query, percent, strings.ReplaceAll(percent, "%2F", "/"), url.PathEscape(value),
		string(goJSON[1 : len(goJSON)-1]), goQuoted[1 : len(goQuoted)-1], asciiJSON(value),
		html.EscapeString(value),
		xmlText, xmlAttribute, strings.ReplaceAll(xmlAttribute, "'", "&apos;"), strings.ReplaceAll(xmlAttribute, "'", "&#x27;"),
		strings.ReplaceAll(value, "'", `'"'"'`), strings.ReplaceAll(value, "'", `'\''`),
	}
	// Python escapes a single quote only in text that also holds a double one.
	for _, repr := range []string{pythonRepr(value, false), pythonRepr(value, true)} {
		all = append(all, repr, strings.ReplaceAll(repr, "'", `\'`))
	}
	if trimmed := strings.TrimSpace(value); len(trimmed) >= minFragment {
		all = append(all, trimmed)
	}

	plainHex, spacedHex := hex.EncodeToString([]byte(value)), fmt.Sprintf("% x", value)
	encoded := []string{plainHex, strings.ToUpper(plainHex), spacedHex, strings.ToUpper(spacedHex)}
	for _, encoding := range []*base64.Encoding{base64.StdEncoding, base64.URLEncoding} {
		encoded = append(encoded, encoding.EncodeToString([]byte(value)))
		// Inside longer data a value starts at one of three alignments. Only the
		// characters that depend on nothing but the value are predictable.
		for shift := range 3 {
			text := encoding.EncodeToString(append(make([]byte, shift), value...))
			if from, to := (shift*8+5)/6, (shift+len(value))*8/6; from < to {
				encoded = append(encoded, text[from:to])
			}
		}
	}
	for _, text := range encoded {
		if len(text) >= minFragment {
			all = append(all, text)
		}
	}
	return all
}

// asciiJSON escapes as Python's json module does.
func asciiJSON(value string) string {
	var out strings.Builder
	for _, unit := range utf16.Encode([]rune(value)) {
		switch {
		case unit == '"' || unit == '\\':
			out.WriteString(`\` + string(rune(unit)))
		case unit == '\t' || unit == '\b' || unit == '\f':
			out.WriteString(strings.Trim(strconv.QuoteRune(rune(unit)), "'"))
		case unit < ' ' || unit > '~':
			fmt.Fprintf(&out, `\u%04x`, unit)
		default:
			out.WriteRune(rune(unit))
		}
	}
	return out.String()
}

// pythonRepr escapes as Python's repr does, of a str or of bytes.
func pythonRepr(value string, asBytes bool) string {
	var out strings.Builder
	for _, r := range value {
		switch {
		case r == '\\':
			out.WriteString(`\\`)
		case r == '\t':
			out.WriteString(`\t`)
		case asBytes && r > unicode.MaxASCII:
			for _, b := range []byte(string(r)) {
				fmt.Fprintf(&out, `\x%02x`, b)
			}
		case unicode.IsPrint(r):
			out.WriteRune(r)
		case r <= unicode.MaxLatin1: // Such as a no-break space that was pasted along.
			fmt.Fprintf(&out, `\x%02x`, r)
		default:
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}
