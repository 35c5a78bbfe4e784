package provider

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/printable"
)

// Provider is one that the agent would use.
type Provider struct {
	Name string
	// IsExtra means that the agent uses it beside its main one.
	IsExtra bool
	// IsOptional means that the agent uses it only if it has a key or a login for it.
	IsOptional bool
	// IsStandard means that the user has not moved it to another URL.
	IsStandard bool
	// NeedsKey means that it is of no use with neither a key nor a login.
	NeedsKey bool
	// Sites are its servers. The first is that of URL.
	URL   string
	Sites []Site
	Keys  []Key
	// Declined names the variable whose key the user has declined, if there is one.
	Declined string
	Command  Command
	// Login is "" if a key outranks it. With IsLoginFirst, the user's own agent has that login.
	Login        string
	IsLoginFirst bool

	Cloud, Profile string
	Regions        []string

	// Blanks are the values of the settings that the agent is not to act on.
	Blanks []string
	// Env and Args may hold Printed.
	Env  []string
	Args [][]string
	// LastResort prints a key if there is no other, and no login.
	LastResort Command

	isSetUp bool
}

// Printed stands for the placeholder of the key that Provider.Command prints.
const Printed = "\x00printed\x00"

// Result is all that the agent needs to make the same choice in a sandbox.
type Result struct {
	Providers []Provider
	// Used has the variables that go with the providers, except for their keys.
	Used map[string]string
	// Asked has the variables and the topmost settings that the profile looked for.
	Asked map[string]bool
	// Variables has all the variables, with those that the agent's settings give.
	Variables map[string]string
	// Idle has the keys that the agent's settings give for providers which it does not use.
	Idle []string
}

// Choose returns the providers that the agent would use. Its errors say why Cordon cannot serve one.
func (spec *Spec) Choose(input Input) (Result, error) {
	s := spec.gather(input)
	result := Result{Used: s.used, Asked: s.asked, Variables: s.variables}
	named := providerNames(s.first(spec.Name))
	var optional []string
	if len(named) == 0 {
		isOff := func(name string) bool { return slices.Contains(s.all(spec.Except), name) }
		optional = slices.DeleteFunc(providerNames(s.all(spec.Any)), isOff)
	}
	if len(named)+len(optional) == 0 {
		named = []string{""}
	}
	var refusals []error
	main := slices.Clone(named)
	named = appendNew(named, providerNames(s.all(spec.Also))...)
	for _, name := range appendNew(slices.Clone(named), optional...) {
		own := scope{s.source, maps.Clone(s.names)}
		own.names["name"] = []string{name}
		p, err := spec.describe(own, name)
		p.IsOptional = !slices.Contains(named, name)
		p.IsExtra = !p.IsOptional && !slices.Contains(main, name)
		if p.IsOptional && p.isSetUp && !slices.ContainsFunc(result.Providers, hasWayIn) {
			if err != nil {
				return result, cmp.Or(s.err, err)
			}
			p.IsOptional = false
			result.Providers = append(slices.DeleteFunc(result.Providers, isOptional), p)
			break
		}
		if err != nil && !p.IsExtra {
			refusals = append(refusals, err)
		}
		if err == nil && len(p.Sites) > 0 {
			result.Providers = append(result.Providers, p)
		}
	}
	if len(refusals) > 0 && !slices.ContainsFunc(result.Providers, func(p Provider) bool { return !p.IsExtra }) {
		return result, cmp.Or(s.err, refusals[0])
	}
	if slices.ContainsFunc(result.Providers, hasWayIn) && spec.OnlyFirst {
		first := spec.firstOf(s, result.Providers)
		result.Providers = append(slices.DeleteFunc(result.Providers, isOptional), first)
	}
	for _, p := range result.Providers {
		for _, key := range p.Keys {
			delete(result.Used, key.Variable)
		}
	}
	result.Idle = spec.idleKeys(s, result.Providers)
	return result, s.err
}

// firstOf returns the optional provider that the agent takes. One must have a key or a login.
func (spec *Spec) firstOf(s scope, providers []Provider) Provider {
	open := slices.DeleteFunc(slices.Clone(providers), func(p Provider) bool { return !hasWayIn(p) })
	if len(open) == 1 || spec.KeyOrder+spec.LoginOrder == "" {
		return open[0]
	}
	file := spec.LoginOrder
	withKeys := slices.DeleteFunc(slices.Clone(open), func(p Provider) bool { return !p.HasKey() })
	if len(withKeys) > 0 {
		open, file = withKeys, spec.KeyOrder
	}
	if len(open) > 1 && file != "" {
		for _, name := range s.Members(file) {
			if at := slices.IndexFunc(open, func(p Provider) bool { return p.Name == name }); at >= 0 {
				return open[at]
			}
		}
	}
	return open[0]
}

func isOptional(p Provider) bool { return p.IsOptional }

func hasWayIn(p Provider) bool { return p.IsOptional && (p.HasKey() || p.IsLoginFirst) }

// providerNames takes the names of providers, or of models as PROVIDER/MODEL.
func providerNames(texts []string) (names []string) {
	for _, text := range texts {
		name, _, _ := strings.Cut(text, "/")
		names = appendNew(names, name)
	}
	return names
}

// match returns the first choice that applies, and then the built-in provider that it is like.
func (spec *Spec) match(s scope, name string) (own, like Choice, found bool) {
	choices := spec.Choices
	if len(choices) == 0 {
		choices = []Choice{{}}
	}
	for _, c := range choices {
		if len(c.For) > 0 && !slices.Contains(c.For, name) {
			continue
		}
		if (len(c.When) > 0 && !s.holds(c.When)) || s.holds(c.Unless) {
			continue
		}
		c = spec.over(c)
		if c.Like == "" {
			return c, Choice{}, true
		}
		if like, isKnown := knownChoices()[s.one(c.Like)]; isKnown {
			return c, like, true
		}
		if !strings.Contains(c.Like, "{") {
			names := strings.Join(slices.Sorted(maps.Keys(knownChoices())), ", ")
			s.fail(fmt.Errorf("the profile has like = %q; use one of %s", c.Like, names))
		}
	}
	return Choice{}, Choice{}, false
}

func (spec *Spec) describe(s scope, name string) (p Provider, err error) {
	own, like, found := spec.match(s, name)
	c := own.over(like)
	p = Provider{Name: printable.Line(cmp.Or(name, c.Like, "the provider")), Login: s.one(c.Login), Cloud: c.Cloud}
	p.isSetUp = s.holds(c.SetUp)
	switch {
	case !found:
		return p, fmt.Errorf("the provider %q is not known; give its base URL in the agent's settings", p.Name)
	case c.Refuse != "":
		return p, errors.New(printable.Line(cmp.Or(s.one(c.Refuse), c.Refuse)))
	case len(c.URL) == 0:
		return p, nil // a profile need not describe a provider
	}
	if err := p.findAccount(s, c); err != nil {
		return p, err
	}
	if err := p.findSites(s, c); err != nil {
		return p, err
	}
	if err := p.findKeys(s, c); err != nil {
		return p, err
	}
	p.NeedsKey = p.IsStandard && !c.KeyOptional && p.Cloud == "" && len(c.Key)+len(c.Secret)+len(c.Login) > 0
	for _, pattern := range c.Pass {
		s.lookUp("$" + pattern)
	}
	for _, value := range s.raw(c.Blank) {
		p.Blanks = append(p.Blanks, asText(value))
	}
	p.findAdditions(s, c)
	return p, nil
}

// findAccount sets the names {region}, {project} and {vertex_host}.
func (p *Provider) findAccount(s scope, c Choice) error {
	if c.Cloud != "" && c.Cloud != AWS && c.Cloud != Google {
		return fmt.Errorf("the profile has cloud = %q; use %q or %q", c.Cloud, AWS, Google)
	}
	p.Profile = s.one(c.Profile...)
	s.names["account.region"], s.names["account.project"] = nil, nil
	if c.Cloud != "" {
		for name, value := range s.Account(c.Cloud, p.Profile, func(name string) string { return s.variables[name] }) {
			s.names["account."+name] = []string{value}
		}
	}
	p.Regions = appendNew(s.first(c.Region), s.all(c.MoreRegions)...)
	projects := s.all(c.Project)
	if len(c.Project) > 0 && len(projects) == 0 {
		return fmt.Errorf("%s has no project; set %s", p.Name, describeSources(c.Project))
	}
	// They become part of a host's name and of a request rule.
	for _, name := range slices.Concat(p.Regions, projects) {
		isDomainScoped := slices.Contains(projects, name) && strings.Count(name, ":") == 1
		if rest := strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789-"); rest != "" &&
			(!isDomainScoped || strings.Trim(rest, "abcdefghijklmnopqrstuvwxyz0123456789-.:") != "") {
			return fmt.Errorf("%q is not the name of a region or a project of %s", name, p.Name)
		}
	}
	s.names["region"], s.names["project"], s.names["vertex_host"] = p.Regions, projects, nil
	for _, region := range p.Regions {
		s.names["vertex_host"] = append(s.names["vertex_host"], vertexHost(region))
	}
	return nil
}

func vertexHost(region string) string {
	switch region {
	case "global":
		return "aiplatform.googleapis.com"
	case "us", "eu":
		return "aiplatform." + region + ".rep.googleapis.com"
	}
	return region + "-aiplatform.googleapis.com"
}

// describeSources names the variables, flags and settings that templates read, for a message.
func describeSources(templates List) string {
	var names []string
	for _, template := range templates {
		_, reference, _, found := cutReference(template)
		if found && !strings.HasPrefix(reference, "account.") && !strings.Contains(reference, ":") {
			names = appendNew(names, strings.ReplaceAll(strings.TrimPrefix(reference, "$"), "{name}", "NAME"))
		}
	}
	return strings.Join(names, " or ")
}

func (p *Provider) findAdditions(s scope, c Choice) {
	s.names["url"], s.names["printed"], s.names["key"] = []string{p.URL}, nil, nil
	for _, key := range p.Keys {
		if key.Value != "" && key.Variable != "" && !key.IsExtra {
			s.names["key"] = append(s.names["key"], key.Variable)
		}
	}
	if p.Command.Argv != nil {
		s.names["printed"] = []string{Printed}
	}
	for _, template := range c.Env {
		if text := s.one(template); text != "" {
			p.Env = append(p.Env, text)
		}
	}
	for _, group := range c.Args {
		var args []string
		for _, template := range group {
			args = append(args, s.one(template))
		}
		if !slices.Contains(args, "") {
			p.Args = append(p.Args, args)
		}
	}
}
