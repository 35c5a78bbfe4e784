package compat

import (
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"testing"
)

const (
	module = "github.com/cordon/cordon"
	top    = "../../.."
)

// TestPromisedAPI covers each package that another module can import.
func TestPromisedAPI(t *testing.T) {
	sources(t) // `go test` runs this again only if a file that it read has changed
	var public []string
	for _, name := range goList(t, "-f", `{{if ne .Name "main"}}{{.ImportPath}}{{end}}`, "./...") {
		if !strings.Contains(name, "/internal/") {
			public = append(public, name)
		}
	}
	compiled := map[string]string{}
	for _, line := range goList(t, append([]string{"-export", "-f", "{{.ImportPath}} {{.Export}}"}, public...)...) {
		name, file, _ := strings.Cut(line, " ")
		compiled[name] = file
	}
	from := importer.ForCompiler(token.NewFileSet(), "gc", func(name string) (io.ReadCloser, error) {
		return os.Open(compiled[name])
	})
	a := &api{seen: map[types.Object]bool{}}
	for _, name := range public {
		pkg, err := from.Import(name)
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range pkg.Scope().Names() {
			if token.IsExported(name) {
				a.object(pkg.Scope().Lookup(name))
			}
		}
	}
	Check(t, "api", a.facts)
}

func goList(t *testing.T, args ...string) []string {
	cmd := exec.Command("go", append([]string{"list"}, args...)...)
	cmd.Dir, cmd.Stderr = top, os.Stderr
	output, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	return strings.FieldsFunc(string(output), func(r rune) bool { return r == '\n' })
}

// sources returns the text of each Go file but the tests.
func sources(t *testing.T) map[string]string {
	texts := map[string]string{}
	err := fs.WalkDir(os.DirFS(top), ".", func(name string, _ fs.DirEntry, err error) error {
		if name == ".git" && err == nil {
			if info, _ := os.Stat(top + "/.git"); info.IsDir() {
				return fs.SkipDir
			}
		} else if strings.HasSuffix(name, ".go") && !strings.HasSuffix(name, "_test.go") {
			texts[name] = read(t, name)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return texts
}

func read(t *testing.T, name string) string {
	data, err := os.ReadFile(top + "/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

type api struct {
	facts []string
	seen  map[types.Object]bool
}

func (a *api) add(format string, args ...any) {
	a.facts = append(a.facts, fmt.Sprintf(format, args...))
}

func shortName(pkg *types.Package) string {
	return strings.TrimPrefix(pkg.Path(), module[:strings.LastIndex(module, "/")+1])
}

func (a *api) object(object types.Object) {
	if a.seen[object] || object.Pkg() == nil || !strings.HasPrefix(object.Pkg().Path(), module) {
		return
	}
	a.seen[object] = true
	name := shortName(object.Pkg()) + "." + object.Name()
	switch object := object.(type) {
	case *types.Const:
		a.add("%s: const %s = %s", name, a.spell(object.Type()), object.Val().ExactString())
	case *types.Var:
		a.add("%s: var %s", name, a.spell(object.Type()))
	case *types.Func:
		a.add("%s: %s", name, a.spell(object.Type()))
	case *types.TypeName:
		if object.IsAlias() {
			a.add("%s: type = %s", name, a.spell(types.Unalias(object.Type())))
		} else {
			a.named(name, object.Type().(*types.Named))
		}
	}
}

func (a *api) named(name string, named *types.Named) {
	if types.Comparable(named) {
		a.add("%s: is comparable", name)
	}
	if structure, ok := named.Underlying().(*types.Struct); ok {
		a.add("%s: type%s struct", name, a.typeParameters(named.TypeParams()))
		a.fields(name, structure)
	} else {
		// An interface is one line, since a new method breaks those who implement it.
		a.add("%s: type%s %s", name, a.typeParameters(named.TypeParams()), a.spell(named.Underlying()))
	}
	for receiver, of := range map[string]types.Type{"value": named, "pointer": types.NewPointer(named)} {
		for method := range types.NewMethodSet(of).Methods() {
			if method.Obj().Exported() {
				a.add("%s.%s: method of a %s, %s", name, method.Obj().Name(), receiver, a.spell(method.Type()))
			}
		}
	}
}

// fields includes those that an unexported type lends by being embedded.
func (a *api) fields(name string, structure *types.Struct) {
	for i := range structure.NumFields() {
		field := structure.Field(i)
		inner := field.Type()
		if pointer, ok := inner.(*types.Pointer); ok {
			inner = pointer.Elem()
		}
		if field.Exported() {
			kind := map[bool]string{false: "field", true: "embedded"}[field.Embedded()]
			a.add("%s", strings.TrimSpace(fmt.Sprintf("%s.%s: %s %s %s", name, field.Name(), kind,
				a.spell(field.Type()), structure.Tag(i))))
		} else if lender, ok := inner.Underlying().(*types.Struct); ok && field.Embedded() {
			a.fields(name, lender)
		}
	}
}

// spell leaves out the names of parameters, which are free to change, and records each of the module's types that it
// meets.
func (a *api) spell(of types.Type) string {
	switch of := of.(type) {
	case *types.Signature:
		text := "func" + a.typeParameters(of.TypeParams()) + "(" + a.tuple(of.Params(), of.Variadic()) + ")"
		if of.Results().Len() > 0 {
			text += " (" + a.tuple(of.Results(), false) + ")"
		}
		return text
	case *types.Pointer:
		return "*" + a.spell(of.Elem())
	case *types.Slice:
		return "[]" + a.spell(of.Elem())
	case *types.Map:
		return "map[" + a.spell(of.Key()) + "]" + a.spell(of.Elem())
	case interface{ Elem() types.Type }:
		a.spell(of.Elem())
	case interface{ Obj() *types.TypeName }:
		if _, isParameter := of.(*types.TypeParam); !isParameter {
			a.object(of.Obj())
		}
	}
	return types.TypeString(of, shortName)
}

func (a *api) tuple(tuple *types.Tuple, isVariadic bool) string {
	var words []string
	for variable := range tuple.Variables() {
		words = append(words, a.spell(variable.Type()))
	}
	if isVariadic {
		last := len(words) - 1
		words[last] = "..." + strings.TrimPrefix(words[last], "[]")
	}
	return strings.Join(words, ", ")
}

func (a *api) typeParameters(list *types.TypeParamList) (text string) {
	for parameter := range list.TypeParams() {
		text += "[" + parameter.String() + " " + a.spell(parameter.Constraint()) + "]"
	}
	return text
}
