package harmless

import (
	"fmt"
	"slices"
	"strings"
)

// envStages are the endings of .env files. Others may be code, as .env.local.php is.
const envStages = `
	local development dev develop production prod staging stage preview test testing tests e2e ci qa uat integration
	docker compose shared secret secrets private backup bak old orig tmp example sample template`

func isDotenv(name string) bool {
	ending := name[strings.LastIndex(name, ".")+1:]
	return name == ".env" || strings.HasPrefix(name, ".env.") && isListed(ending, envStages)
}

func checkDotenv(old, text string) error { return compareWith(unlistedInDotenv, old, text) }

// variable is a line of a .env file.
type variable struct {
	// value has no quotes.
	line, name, value string
	// isInert means that the line does nothing but assign, whether a library, a shell or make reads it.
	isInert bool
}

// unlistedInDotenv is not a reader of .env files, which have no one syntax. It accepts the lines that all readers take
// for one assignment, and so cannot skip what it does not understand.
func unlistedInDotenv(text string) (settings []setting, err error) {
	variables, err := readVariables(text)
	if err != nil {
		return nil, err
	}
	isFree := make([]bool, len(variables))
	usable := map[string]bool{}
	for i, v := range variables {
		isFree[i] = v.isInert && isFreeVariable(v.name, v.value) &&
			!slices.ContainsFunc(references(v.value), func(name string) bool { return !usable[name] })
		// Most readers prefer the host's own value, so a reference could copy a real key into a URL.
		usable[v.name] = isFree[i] && !isListed(v.name, credentialNames)
	}
	// A variable that must not change may be made from any other. It comes first, so that an error names it.
	for i, v := range variables {
		if !isFree[i] && strings.Contains(v.value, "$") {
			settings = append(settings, setting{v.name, v.name, v.line})
		}
	}
	pinsAll := len(settings) > 0
	for i, v := range variables {
		if !isFree[i] || pinsAll {
			settings = append(settings, setting{v.name, v.name, v.line})
		}
	}
	return settings, nil
}

func readVariables(text string) (variables []variable, err error) {
	text, hasMark := strings.CutPrefix(text, byteOrderMark)
	for i, line := range strings.Split(text, "\n") {
		line = strings.Trim(line, " \t")
		// A shell takes a byte order mark for the start of a command's name, and the line for that command.
		isCommand := i == 0 && hasMark && strings.Trim(line, alphanumeric+" #=_-.,:") != ""
		// Make joins a line to the next after a backslash, and Ruby and PHP tools expand templates first.
		isTemplate := strings.Contains(line, "<%") || strings.Contains(line, "<?")
		isOdd := isCommand || isTemplate || strings.HasSuffix(line, `\`)
		if !isOdd && (line == "" || line[0] == '#') {
			continue
		}
		v, ok := readVariable(line)
		if isOdd || !ok {
			return nil, fmt.Errorf("its line %d is not a plain NAME=value", i+1)
		}
		variables = append(variables, v)
	}
	return variables, nil
}

// readVariable fails if some reader could take the next line for part of this one.
func readVariable(line string) (v variable, ok bool) {
	name, value, found := strings.Cut(strings.TrimPrefix(line, "export "), "=")
	// A longer name is more likely a line of base64, which must not be quoted.
	if !found || len(name) > 60 || !consistsOf(name, alphanumeric+"_") || consistsOf(name[:1], digits) {
		return v, false
	}
	v = variable{line: line, name: name}
	var rest string
	if strings.HasPrefix(value, `"`) || strings.HasPrefix(value, "'") {
		v.value, rest, found = strings.Cut(value[1:], value[:1])
		if !found || strings.HasSuffix(v.value, `\`) {
			return v, false
		}
		v.isInert = !strings.ContainsAny(withoutReferences(v.value), "$`\\\"'{}")
	} else {
		end := strings.IndexAny(value+" ", " \t")
		v.value, rest = value[:end], value[end:]
		if strings.ContainsAny(v.value, "\"'`") {
			return v, false
		}
		// To a shell, a placeholder such as <your-key> is a syntax error.
		isPlaceholder := matches("<*>", v.value) && consistsOf(v.value[1:end-1], alphanumeric+"-_")
		v.isInert = isPlaceholder || strings.Trim(withoutReferences(v.value), alphanumeric+"-_.,:/@+=%?*#!^") == ""
	}
	comment := strings.TrimLeft(rest, " \t")
	if rest != "" && (comment == rest || !strings.HasPrefix(comment, "#")) {
		v.value, v.isInert = value, false
		return v, !strings.ContainsAny(rest, "\"'`(<{|&;")
	}
	v.isInert = v.isInert && !hasSecondAssignment(v.value+rest) && !strings.ContainsAny(comment, "$`")
	return v, true
}

// hasSecondAssignment is for "export $(xargs <.env)", which splits values at spaces whatever their quotes.
func hasSecondAssignment(text string) bool {
	_, rest, _ := strings.Cut(strings.ReplaceAll(text, "\t", " "), " ")
	return slices.ContainsFunc(strings.Fields(rest), func(word string) bool {
		return strings.Contains(word, "=") && !consistsOf(word[:1], digits+"=(")
	})
}

// references returns the name in each ${NAME}.
func references(value string) (names []string) {
	for _, part := range strings.Split(value, "${")[1:] {
		name, _, _ := strings.Cut(part, "}")
		names = append(names, name)
	}
	return names
}

// withoutReferences drops each well-formed ${NAME}.
func withoutReferences(value string) string {
	parts := strings.Split(value, "${")
	for i := 1; i < len(parts); i++ {
		name, rest, isClosed := strings.Cut(parts[i], "}")
		if !isClosed || !consistsOf(name, alphanumeric+"_") {
			return value
		}
		parts[i] = rest
	}
	return strings.Join(parts, "")
}
