package provider

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/tailscale/hujson"
)

// Input is what the agent would start with, outside a sandbox.
type Input struct {
	Env  map[string]string
	Args []string
	// Read returns the content of each file that a name in the profile stands for. It may leave out all but
	// one member, unless that is "".
	Read func(name, member string) ([]map[string]any, error)
	// Members returns the names at the top of a JSON file, in their order.
	Members func(name string) []string
	// ReadText returns the text of a file that a setting refers to.
	ReadText func(name string) (string, error)
	// Key returns the key that goes to a site in a variable. own is the variable's value.
	Key func(variable, own string, site Site) (string, error)
	// Credentials names the credentials that the user has asked for.
	Credentials []string
	// Account returns what the files of a cloud's account say, such as its "region". Only AWS has profiles.
	Account func(cloud, profile string, getenv func(string) string) map[string]string
}

// source is an Input, with the settings merged as the agent would merge them.
type source struct {
	Input
	settings  map[string]any
	variables map[string]string
	// fromSettings has the names of the variables that the settings give.
	fromSettings map[string]bool
	// used has the variables that the choice depended on.
	used map[string]string
	// asked has the names of the variables and the topmost settings that were looked for.
	asked map[string]bool
	err   error
}

func (spec *Spec) gather(input Input) scope {
	s := scope{source: &source{
		Input: input, settings: map[string]any{}, variables: input.Env,
		used: map[string]string{}, asked: map[string]bool{}, fromSettings: map[string]bool{},
	}}
	s.names = map[string][]string{"credentials": nil}
	for _, name := range input.Credentials {
		if _, isKnown := knownChoices()[name]; isKnown {
			s.names["credentials"] = append(s.names["credentials"], name)
		}
	}
	for _, template := range spec.Settings {
		flag, word, _ := strings.Cut(spec.SettingsIf[template], "=")
		if list := flagValues(input.Args, []string{flag}); flag != "" && len(list) > 0 && !listsWord(list[0], word) {
			continue
		}
		for _, name := range s.raw(List{template}) {
			for _, content := range s.read(asText(name), "") {
				merge(s.settings, content)
			}
		}
	}
	for _, override := range flagValues(input.Args, spec.Overrides) {
		merge(s.settings, parseOverride(override))
	}
	variables := map[string]string{}
	for _, template := range slices.Backward(spec.Variables) {
		if template == "$" {
			maps.Copy(variables, input.Env)
		}
		for _, value := range s.raw(List{template}) {
			table, _ := value.(map[string]any)
			for name, value := range table {
				variables[name], s.fromSettings[name] = asText(value), true
			}
		}
	}
	if len(spec.Variables) > 0 {
		s.variables = variables
	}
	clear(s.asked) // a table of variables counts only by those in it
	if len(spec.Model) > 0 {
		s.names["model"] = s.first(spec.Model)
	}
	return s
}

// EndOfOverrides returns the position in args after the last override, or 0.
func (spec *Spec) EndOfOverrides(args []string) (end int) {
	for i, arg := range args {
		switch {
		case arg == "--":
			return end
		case slices.Contains(spec.Overrides, arg):
			end = min(i+2, len(args))
		case len(flagValues([]string{arg}, spec.Overrides)) > 0:
			end = i + 1
		}
	}
	return end
}

func listsWord(list, word string) bool {
	return word != "" && slices.Contains(strings.Split(strings.ReplaceAll(list, " ", ""), ","), word)
}

// read takes a file's name, or the settings themselves as JSON.
func (s *source) read(name, member string) (contents []map[string]any) {
	var err error
	if strings.HasPrefix(strings.TrimSpace(name), "{") {
		contents = []map[string]any{{}}
		text, _ := hujson.Standardize([]byte(name))
		if json.Unmarshal(text, &contents[0]) != nil {
			err = errors.New("the settings in a flag or a variable are not valid JSON")
		}
	} else if name != "" {
		contents, err = s.Read(name, member)
	}
	s.fail(err)
	return contents
}

func (s *source) fail(err error) {
	if s.err == nil {
		s.err = err
	}
}

// merge copies the tables of from, so that a later merge cannot change them.
func merge(into, from map[string]any) {
	for name, value := range from {
		table, isTable := value.(map[string]any)
		if !isTable {
			into[name] = value
			continue
		}
		inner, _ := into[name].(map[string]any)
		if inner == nil {
			inner = map[string]any{}
		}
		merge(inner, table)
		into[name] = inner
	}
}

// parseOverride takes a.b=VALUE. A value that is not TOML is a string.
func parseOverride(override string) map[string]any {
	key, text, _ := strings.Cut(override, "=")
	text = strings.TrimSpace(text)
	var parsed struct{ Value any }
	if toml.Unmarshal([]byte("Value = "+text), &parsed) != nil {
		parsed.Value = strings.Trim(text, `"'`)
	}
	var table map[string]any
	for _, step := range slices.Backward(strings.Split(strings.TrimSpace(key), ".")) {
		table = map[string]any{step: parsed.Value}
		parsed.Value = table
	}
	return table
}

// variableNames returns the variables with a value that a name, which may end in *, stands for.
func (s *source) variableNames(pattern string) (names []string) {
	prefix, isPrefix := strings.CutSuffix(pattern, "*")
	for name, value := range s.variables {
		if value != "" && (name == pattern || (isPrefix && strings.HasPrefix(name, prefix))) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// use returns a variable's value, and notes that the agent needs it.
func (s *source) use(name string) string {
	value := s.variables[name]
	if value != "" {
		s.used[name] = value
	}
	return value
}

// mention is where a setting's value refers to a variable or a file, in one of the ways that agents allow.
type mention struct {
	before, spelled, after string
	variable, file         string
}

func findMention(text string) (m mention, found bool) {
	if name, isVariable := strings.CutPrefix(text, "$"); isVariable && isVariableName(name) {
		return mention{spelled: text, variable: name}, true
	}
	before, inside, after, found := cutReference(text)
	m = mention{before: before, spelled: "{" + inside + "}", after: after}
	switch kind, name, _ := strings.Cut(inside, ":"); {
	case kind == "env" && isVariableName(name):
		m.variable = name
	case kind == "file" && name != "":
		m.file = name
	case strings.HasSuffix(before, "$") && isVariableName(inside):
		m.before, m.spelled, m.variable = strings.TrimSuffix(before, "$"), "$"+m.spelled, inside
	default:
		return mention{}, false
	}
	return m, found
}

func isVariableName(name string) bool {
	const letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_"
	return name != "" && strings.Contains(letters, name[:1]) && strings.Trim(name, letters+"0123456789") == ""
}

// substitute fills in what a setting's value mentions.
func (s *source) substitute(text string) string {
	m, found := findMention(text)
	switch {
	case !found:
		return text
	case m.file != "":
		return m.before + s.text(m.file) + s.substitute(m.after)
	}
	return m.before + s.use(m.variable) + s.substitute(m.after)
}

func (s *source) text(file string) string {
	text, err := s.ReadText(file)
	if err != nil {
		s.fail(fmt.Errorf("cannot read %s, which the settings refer to: %w", file, err))
	}
	return strings.TrimSpace(text)
}
