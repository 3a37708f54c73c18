package fence

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"text/template"
	"text/template/parse"
)

var (
	nodeNameField = regexp.MustCompile(`(\s*\{\{-\s|\{\{)\s*\.NodeName\s*(\s-\}\}\s*|\}\})`)
	wideFormat    = regexp.MustCompile(`%[^a-zA-Z%]*(\d{3}|\*)`)
)

// expand fills the node's name into a shared value. In a secret only the bare
// field counts, because a password may hold braces by chance.
func expand(value, node string, secret bool) (string, bool) {
	if plain := nodeNameField.ReplaceAllLiteralString(value, node); secret || !strings.Contains(plain, "{{") {
		return plain, true
	}
	t, err := template.New("").Funcs(template.FuncMap{"printf": boundedPrintf}).Parse(value)
	if err != nil || t.Tree == nil || !cheap(t.Root) {
		return "", false
	}
	var out strings.Builder
	err = t.Execute(&out, struct{ NodeName string }{node})
	return out.String(), err == nil && out.Len() <= maxValue
}

// cheap rules out loops, recursion and variables, with which a short template
// can run for ever or fill the memory.
func cheap(node parse.Node) bool {
	switch n := node.(type) {
	case *parse.ListNode:
		return allCheap(n.Nodes)
	case *parse.ActionNode:
		return cheap(n.Pipe)
	case *parse.PipeNode:
		return len(n.Decl) == 0 && allCheap(n.Cmds)
	case *parse.CommandNode:
		return allCheap(n.Args)
	case *parse.IdentifierNode:
		return n.Ident == "print" || n.Ident == "printf" || n.Ident == "slice"
	case *parse.TextNode, *parse.FieldNode, *parse.StringNode, *parse.NumberNode:
		return true
	}
	return false
}

func allCheap[N parse.Node](nodes []N) bool {
	return !slices.ContainsFunc(nodes, func(n N) bool { return !cheap(n) })
}

func boundedPrintf(format string, args ...any) (string, error) {
	if !wideFormat.MatchString(format) {
		if text := fmt.Sprintf(format, args...); len(text) <= 512 {
			return text, nil
		}
	}
	return "", errors.New("the result is too long")
}
