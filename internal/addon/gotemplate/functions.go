package gotemplate

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"text/template"

	"github.com/Masterminds/sprig/v3"
	"sigs.k8s.io/yaml"

	"node-orchestrator.dev/orchestrator/internal/addon/manifest"
)

// Lists of function names.
const (
	// KUDO leaves out the first seven. The others touch the machine, or cannot be made to repeat their result.
	removed = "env expandenv base dir clean ext isAbs getHostByName osBase osClean osDir osExt osIsAbs " +
		"bcrypt htpasswd genCAWithKey genSelfSignedCertWithKey genSignedCertWithKey"
	// These built-in functions make no new value, and stay as they are.
	builtIn = "and or not len index call eq ne lt le gt ge"
	// Sprig 3 reads the text "010" as 8 and "08" as 0 in these. Every parameter is text, so they keep to decimal as Sprig 2 did.
	decimal = "int int64 add1 add sub div mod mul max min biggest"
	// These would recurse for ever if an argument came to contain itself halfway, so they merge from copies.
	merging = "merge mergeOverwrite mustMerge mustMergeOverwrite"
)

func among(list, name string) bool { return slices.Contains(strings.Fields(list), name) }

// pure holds the functions whose result depends on their arguments alone, once those of dice and clock replace theirs.
var pure = sync.OnceValue(func() template.FuncMap {
	functions := sprig.TxtFuncMap()
	maps.DeleteFunc(functions, func(name string, _ any) bool { return among(removed, name) })
	maps.Copy(functions, template.FuncMap{
		"print": fmt.Sprint, "printf": fmt.Sprintf, "println": fmt.Sprintln,
		"html": template.HTMLEscaper, "js": template.JSEscaper, "urlquery": template.URLQueryEscaper,
		"toYaml": func(value any) (string, error) {
			text, err := yaml.Marshal(value)
			return string(text), err
		},
		// Sprig gives these two in random order.
		"keys": func(dicts ...map[string]any) []string {
			keys := []string{}
			for _, dict := range dicts {
				keys = append(keys, slices.Sorted(maps.Keys(dict))...)
			}
			return keys
		},
		"values": func(dict map[string]any) []any {
			values := []any{}
			for _, key := range slices.Sorted(maps.Keys(dict)) {
				values = append(values, dict[key])
			}
			return values
		},
		"buildCustomCert": buildCustomCert,
	})
	return functions
})

// functions returns those that a template calls, each held to the limits.
func (w *writer) functions(file string, calls map[string]int) (template.FuncMap, error) {
	varying := (&dice{run: w.run, file: file}).functions()
	maps.Copy(varying, clock{w.run}.functions())
	chosen := template.FuncMap{checkName: func(value any) (any, error) {
		size, err := measure(reflect.ValueOf(value))
		if err == nil {
			err = w.step(size / bytesPerStep)
		}
		return value, err
	}}
	for _, name := range slices.Sorted(maps.Keys(calls)) {
		function := varying[name]
		if function == nil {
			function = pure()[name]
		}
		switch {
		case function != nil:
			chosen[name] = w.guard(name, reflect.ValueOf(function))
		case among(removed, name):
			return nil, &manifest.Error{Line: calls[name], Cause: fmt.Sprintf("function %q is not available to packages", name)}
		case !among(builtIn, name):
			return nil, &manifest.Error{Line: calls[name], Cause: fmt.Sprintf("function %q not defined", name)}
		}
	}
	return chosen, nil
}

// guard returns a function with the same parameters that refuses work past the limits before doing it.
func (w *writer) guard(name string, function reflect.Value) any {
	kind := function.Type()
	guarded := reflect.FuncOf(slices.Collect(kind.Ins()), []reflect.Type{kind.Out(0), reflect.TypeFor[error]()}, kind.IsVariadic())
	prepare := func(argument reflect.Value, _ int) reflect.Value { return argument }
	if among(decimal, name) {
		prepare = asDecimal
	} else if among(merging, name) {
		prepare = copySource
	}
	call := func(arguments []reflect.Value) (reflect.Value, error) {
		if last := len(arguments) - 1; kind.IsVariadic() {
			rest := arguments[last]
			arguments = arguments[:last:last]
			for i := range rest.Len() {
				arguments = append(arguments, rest.Index(i))
			}
		}
		size, err := measure(arguments...)
		if err != nil {
			return reflect.Value{}, err
		}
		growth, steps := forecast(name, arguments, size)
		if growth > MaxValue {
			return reflect.Value{}, errValue
		}
		if err := w.step(1 + size/bytesPerStep + int(min(steps, MaxSteps))); err != nil {
			return reflect.Value{}, err
		}
		for i := range arguments {
			arguments[i] = prepare(arguments[i], i)
		}
		results := function.Call(arguments)
		if err, failed := results[len(results)-1].Interface().(error); failed && len(results) == 2 {
			return reflect.Value{}, err
		}
		if size, err = measure(results[0]); err != nil {
			return reflect.Value{}, err
		}
		if w.run.memory += size; w.run.memory > MaxMemory {
			return reflect.Value{}, errMemory
		}
		return results[0], nil
	}
	return reflect.MakeFunc(guarded, func(arguments []reflect.Value) []reflect.Value {
		result, err := call(arguments)
		if err != nil {
			result = reflect.Zero(kind.Out(0))
		}
		return []reflect.Value{result, reflect.ValueOf(&err).Elem()}
	}).Interface()
}

func asDecimal(argument reflect.Value, _ int) reflect.Value {
	text, isText := argument.Interface().(string)
	if !isText {
		return argument
	}
	number, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		number = 0
	}
	return reflect.ValueOf(number)
}

func copySource(argument reflect.Value, position int) reflect.Value {
	if position == 0 {
		return argument
	}
	return reflect.ValueOf(reflect.ValueOf(pure()["deepCopy"]).Call([]reflect.Value{argument})[0].Interface())
}
