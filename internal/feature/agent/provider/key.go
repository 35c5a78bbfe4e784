package provider

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/feature/secret"
)

// Key is a secret that the agent sends to its provider.
type Key struct {
	// Variable is "" for a key that stands in the settings, or in a part of a variable.
	Variable string
	// Value is "" if the variable is not set.
	Value string
	// Spelled is how the settings refer to the file that has the key.
	Spelled string
	// Header is "" for Authorization and X-Api-Key.
	Header  string
	InQuery bool
	// IsExtra means that it goes beside the provider's own key, as for a proxy on the way.
	IsExtra bool
}

// Command prints a key, on the host.
type Command struct {
	Argv []string
	// Spelled is the text in the settings that runs it, and Prefix the part of that which is no command.
	Spelled, Prefix string
	// Variable, if it is set, is to hold the key.
	Variable, Header string
	// IsProfiles means that the profile spells it out, and no setting has a say in it.
	IsProfiles bool
}

// HasKey reports whether the agent has a key of the provider's own, or a command that prints one.
func (p *Provider) HasKey() bool {
	isOwn := func(key Key) bool {
		return key.Value != "" && (!key.IsExtra || strings.EqualFold(key.Header, "Authorization"))
	}
	return slices.ContainsFunc(p.Keys, isOwn) || (p.Command.Argv != nil && p.Cloud != AWS)
}

func (p *Provider) findKeys(s scope, c Choice) (err error) {
	if p.IsLoginFirst = s.holds(c.LoginFirst); p.IsLoginFirst {
		c.Key, p.Cloud = nil, ""
	}
	p.gatherKeys(s, c)
	for i, key := range p.Keys {
		if key.Variable == "" {
			continue
		}
		if p.Keys[i].Value, err = s.Key(key.Variable, key.Value, p.Sites[0]); err != nil {
			return err
		}
		isItsEnd := func(end string) bool { return strings.HasSuffix(key.Value, end) }
		// A stored key, or one that is asked for with --credential, is meant for Cordon.
		if p.Keys[i].Value == key.Value && len(s.Credentials) == 0 && slices.ContainsFunc(s.all(c.Declined), isItsEnd) {
			p.Keys[i].Value, p.Declined = "", key.Variable
		}
	}
	if c.KeyAs != "" {
		p.giveAs(c.KeyAs)
		p.LastResort.Variable = c.KeyAs
		for _, arg := range c.LastKeyProgram {
			p.LastResort.Argv = append(p.LastResort.Argv, strings.ReplaceAll(arg, "{name}", p.Name))
		}
	}
	if p.HasKey() {
		p.Login, p.Cloud = "", ""
	}
	return nil
}

// idleKeys returns the values that the agent's settings give to the keys' variables, and that no provider takes.
func (spec *Spec) idleKeys(s scope, providers []Provider) (values []string) {
	names := slices.Concat(s.all(spec.OtherKeys), spec.Key)
	for _, c := range spec.Choices {
		names = append(names, c.Key...)
	}
	for _, name := range names {
		value := s.variables[name]
		isIt := func(key Key) bool {
			return key.Value != "" && (key.Variable == name || key.Value == strings.TrimSpace(value))
		}
		takesIt := func(p Provider) bool { return slices.ContainsFunc(p.Keys, isIt) }
		if s.fromSettings[name] && !secret.IsFiller(value) && !slices.ContainsFunc(providers, takesIt) {
			values = appendNew(values, value)
		}
	}
	return values
}

func (p *Provider) giveAs(variable string) {
	at := slices.IndexFunc(p.Keys, func(key Key) bool { return key.Value != "" && !key.IsExtra })
	if at < 0 {
		p.Command.Variable = variable
		return
	}
	first := p.Keys[at]
	first.Variable = variable
	p.Keys = append(slices.DeleteFunc(p.Keys, func(key Key) bool { return !key.IsExtra }), first)
	p.Command = Command{}
}

func (p *Provider) gatherKeys(s scope, c Choice) {
	for _, name := range s.all(c.Key) {
		p.addVariable(s, name, Key{Header: c.Header})
	}
	for _, value := range s.raw(c.Secret) {
		p.addSecret(s, asText(value), Key{Header: c.Header})
	}
	for _, field := range pairs(s.raw(c.HeaderVariables)) {
		if isSecret(field.name, s.variables[field.value]) || secret.NamesSecret(field.value) {
			p.addVariable(s, field.value, Key{Header: field.name, IsExtra: true})
		} else {
			s.use(field.value)
		}
	}
	for _, field := range pairs(s.raw(c.Headers)) {
		p.addField(s, field, Key{Header: field.name, IsExtra: true})
	}
	for _, field := range pairs(s.raw(c.Query)) {
		p.addField(s, field, Key{InQuery: true, IsExtra: true})
	}
	for _, value := range s.raw(c.KeyCommand) {
		if command := asText(value); command != "" && p.Command.Argv == nil {
			p.Command = Command{Argv: []string{"/bin/sh", "-c", command}, Spelled: command, Header: c.Header}
		}
	}
	if p.Command.Argv == nil {
		p.Command.Header = c.Header
		p.Command.IsProfiles = !strings.Contains(strings.Join(c.KeyProgram, ""), "{")
		for _, value := range s.raw(c.KeyProgram) {
			p.Command.Argv = append(p.Command.Argv, asText(value))
		}
	}
}

func (p *Provider) addVariable(s scope, name string, key Key) {
	if isVariableName(name) {
		s.asked[name] = true
		key.Variable, key.Value = name, strings.TrimSpace(s.variables[name])
		p.Keys = appendNew(p.Keys, key)
	}
}

// addField takes a header or a query's parameter, which need not be a secret.
func (p *Provider) addField(s scope, field pair, key Key) {
	m, _ := findMention(afterScheme(field.value))
	if isSecret(field.name, field.value) || secret.NamesSecret(m.variable) {
		p.addSecret(s, field.value, key)
	} else {
		s.substitute(field.value)
	}
}

func (p *Provider) addSecret(s scope, text string, key Key) {
	m, isMention := findMention(text)
	if !isMention {
		m, isMention = findMention(afterScheme(text))
	}
	switch {
	case strings.HasPrefix(text, "!") && key.IsExtra:
		s.fail(errors.New("a header's value comes from a command, which Cordon does not run; use a variable"))
	case strings.HasPrefix(text, "!"):
		p.Command = Command{Argv: []string{"/bin/sh", "-c", text[1:]}, Spelled: text, Prefix: "!", Header: key.Header}
	case isMention && m.variable != "":
		p.addVariable(s, m.variable, key)
	case isMention:
		key.Value, key.Spelled = s.text(m.file), m.spelled
	default:
		key.Value = afterScheme(text)
	}
	if key.Value != "" {
		p.Keys = appendNew(p.Keys, key)
	}
}

// afterScheme returns the key in a value such as "Bearer KEY".
func afterScheme(value string) string {
	value = strings.TrimSpace(value)
	return value[strings.LastIndexAny(value, " \t")+1:]
}

func isSecret(name, value string) bool {
	name = strings.ToLower(name)
	return secret.NamesSecret(name) || strings.Contains(name, "auth") || name == "cookie" ||
		strings.HasPrefix(value, "Bearer ") || len(secret.Leaks(value)) > 0
}

type pair struct{ name, value string }

// pairs takes tables, and texts with a line "Name: value" for each.
func pairs(values []any) (fields []pair) {
	for _, value := range values {
		table, isTable := value.(map[string]any)
		for _, name := range slices.Sorted(maps.Keys(table)) {
			fields = append(fields, pair{name, asText(table[name])})
		}
		if isTable {
			continue
		}
		// Copilot CLI also takes a backslash and an n for the end of a line.
		for line := range strings.Lines(strings.ReplaceAll(asText(value), `\n`, "\n")) {
			if name, text, found := strings.Cut(line, ":"); found {
				fields = append(fields, pair{strings.TrimSpace(name), strings.TrimSpace(text)})
			}
		}
	}
	return fields
}
