// Package learn turns the blocks of a run into the config that would allow them. Config is its one function.
package learn

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/printable"
)

// Config writes the fewest settings that cover the grants. A setting with a warning is left commented out.
func Config(grants []policy.Grant) string {
	grants = slices.DeleteFunc(slices.Clone(grants), func(g policy.Grant) bool { return g.Value == "" })
	slices.SortFunc(grants, func(a, b policy.Grant) int {
		return cmp.Or(cmp.Compare(a.Key, b.Key), strings.Compare(a.Value, b.Value))
	})
	grants = slices.Compact(grants)
	// A grant of a folder takes on the warning of a grant inside it, since it would allow that too.
	for i, g := range grants {
		for _, other := range grants {
			isInside := g.Path != "" && other.Key != policy.Unprotect && paths.Within(other.Path, g.Path)
			if isInside && grants[i].Warning == "" {
				grants[i].Warning = other.Warning
			}
		}
	}
	needed := slices.DeleteFunc(slices.Clone(grants), func(g policy.Grant) bool {
		return slices.ContainsFunc(grants, func(other policy.Grant) bool { return covers(other, g) })
	})
	var out strings.Builder
	section := ""
	for i, g := range needed {
		table, name, _ := strings.Cut(g.Key.String(), ".")
		if table != section {
			if section != "" {
				out.WriteString("\n")
			}
			section = table
			out.WriteString("[" + table + "]\n")
		}
		if i == 0 || needed[i-1].Key != g.Key {
			out.WriteString(name + " = [\n")
		}
		if g.Warning != "" {
			out.WriteString("  # warning: " + printable.Line(g.Warning) + "\n  #")
		}
		out.WriteString("  " + quote(g.Value) + ",\n")
		if i == len(needed)-1 || needed[i+1].Key != g.Key {
			out.WriteString("]\n")
		}
	}
	return out.String()
}

// covers reports whether g makes other unnecessary.
func covers(g, other policy.Grant) bool {
	return g != other && g.Path != "" && g.Warning == "" && paths.Within(other.Path, g.Path) && other.Warning == "" &&
		(g.Key == other.Key || (g.Key == policy.Write && other.Key == policy.Read))
}

// quote writes a TOML string with nothing in it that a terminal would act on.
func quote(text string) string {
	var out strings.Builder
	for _, r := range text {
		switch {
		case r == '"' || r == '\\':
			out.WriteString(`\` + string(r))
		case r == unicode.ReplacementChar:
			out.WriteByte('?') // TOML has no way to write a stray byte, but a glob matches it
		case !unicode.IsPrint(r):
			fmt.Fprintf(&out, `\U%08X`, r)
		default:
			out.WriteRune(r)
		}
	}
	return `"` + out.String() + `"`
}
