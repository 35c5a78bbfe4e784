package disguise

import (
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// readShell makes a field of each word of a script.
func readShell(text string) (fields []field, ok bool) {
	// A chain of commands or sums is as deep as it is long.
	const largest = 256 << 10
	if len(text) > largest {
		return nil, false
	}
	file, err := syntax.NewParser().Parse(strings.NewReader(text), "")
	if err != nil {
		return nil, false
	}
	names, commands := map[*syntax.Word]string{}, map[*syntax.Word]string{}
	documents := map[*syntax.Word]bool{}
	syntax.Walk(file, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.CallExpr:
			nameArguments(text, node, names, commands)
		case *syntax.Redirect:
			documents[node.Hdoc] = true
		case *syntax.Assign:
			if node.Name == nil {
				break
			}
			fields = append(fields, fieldAt(label, text, int(node.Name.Pos().Offset()), int(node.Name.End().Offset())))
			names[node.Value] = node.Name.Value
			if node.Array != nil {
				for _, element := range node.Array.Elems {
					names[element.Value] = node.Name.Value
				}
			}
		case *syntax.Word:
			f := shellWord(text, node, documents[node])
			f.name, f.key, f.destination = names[node], "="+names[node], commands[node]
			fields = append(fields, f)
			return false
		}
		return true
	})
	bindToUses(fields)
	return fields, true
}

// nameArguments names each argument after the option before it, and notes which command gets each word.
func nameArguments(text string, call *syntax.CallExpr, names, commands map[*syntax.Word]string) {
	if len(call.Args) == 0 {
		return
	}
	start, end := shellRange(text, call)
	command := digest(text[start:end])
	for _, assign := range call.Assigns {
		commands[assign.Value] = command
	}
	previous := ""
	for _, word := range call.Args {
		commands[word] = command
		isName := strings.HasPrefix(previous, "-") || consistsOf(previous, capitals+"_")
		if isName && !strings.Contains(previous, "=") && !strings.HasPrefix(word.Lit(), "-") {
			names[word] = previous
		}
		previous = word.Lit()
	}
}

func shellRange(text string, node syntax.Node) (start, end int) {
	end = min(int(node.End().Offset()), len(text))
	return min(int(node.Pos().Offset()), end), end
}

func shellWord(text string, word *syntax.Word, isDocument bool) field {
	start, end := shellRange(text, word)
	if isDocument {
		end = start + max(strings.LastIndexByte(text[start:end], '\n'), 0) // without the closing word
		return fieldAt(setting, text, start, end)
	}
	f := fieldAt(setting, text, start, end)
	if len(word.Parts) == 1 && !strings.HasPrefix(f.value, "`") {
		f.unquote()
	}
	if f.opening == 0 {
		f.escape = singleQuoted
	}
	isSingleQuoted := f.opening > 0 && text[f.start] == '\''
	f.isIndivisible = !isSingleQuoted && strings.ContainsAny(f.value, "\"'`(\\")
	if name, found := strings.CutPrefix(f.value, "$"); found && !isSingleQuoted && consistsOf(name, letters+"_") {
		f.kind = label
	}
	return f
}
