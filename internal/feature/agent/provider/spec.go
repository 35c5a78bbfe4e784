// Package provider works out which model provider an agent would use outside a sandbox, from the [provider] table of
// its profile. It only reads: the caller opens the hosts and makes the placeholders.
//
// Start at Spec, here, and then Spec.Choose, in choose.go. template.go fills in the {references} of a profile, from
// the variables, flags and settings that source.go gathers. known.toml has the providers that profiles share.
package provider

import (
	"cmp"
	_ "embed"
	"slices"
	"sync"

	"github.com/pelletier/go-toml/v2"
)

// List is a list of templates. A profile may write a single one without brackets.
type List []string

// UnmarshalText takes the single template.
func (l *List) UnmarshalText(text []byte) error {
	*l = List{string(text)}
	return nil
}

// Spec is the [provider] table of a profile. docs/providers.md describes each key.
type Spec struct {
	// Choice has what all the choices share; its values come before their own.
	// With no choices, it is the only one.
	Choice
	// Settings are the agent's files, or their text, from the weakest to the strongest.
	Settings List `toml:"settings"`
	// SettingsIf maps one of those to FLAG=WORD. If the flag is given, the file counts only if the flag lists the word.
	SettingsIf map[string]string `toml:"settings_if"`
	// Overrides are the flags that take KEY=VALUE, and outrank the files.
	Overrides List `toml:"overrides"`
	// Variables are the tables of variables, from the strongest to the weakest. "$" is the process's own.
	Variables List `toml:"variables"`
	// Name names the provider, up to the first slash. Also names those that the agent uses beside it.
	Name List `toml:"name"`
	Also List `toml:"also"`
	// Any names those that the agent chooses from by itself, if Name has no value.
	Any List `toml:"any"`
	// OnlyFirst gives the agent only the first of those that has a key.
	OnlyFirst bool `toml:"only_first"`
	// Except names those that are switched off.
	Except List `toml:"except"`
	// KeyOrder and LoginOrder name files, whose members' order outranks that of Any. Keys then come before logins.
	KeyOrder   string `toml:"key_order"`
	LoginOrder string `toml:"login_order"`
	// OtherKeys names more variables that hold keys of providers, beside those that the choices spell out.
	OtherKeys List `toml:"other_keys"`
	// Model gives the name {model} its value.
	Model List `toml:"model"`
	// BasePath follows the host to which [credentials.NAME] moves a provider, unless that gives a path.
	BasePath string `toml:"base_path"`

	Choices []Choice `toml:"choice"`
}

// Choice describes one provider, and says when the agent uses it.
type Choice struct {
	For    List `toml:"for"`
	When   List `toml:"when"`
	Unless List `toml:"unless"`
	// SetUp, if it holds, has the agent take this provider at its turn in Any, though it has no key.
	SetUp List `toml:"set_up"`
	// Like names a provider in known.toml, whose values follow the choice's own.
	Like string `toml:"like"`
	// Refuse says why Cordon cannot serve this provider, and what to do.
	Refuse string `toml:"refuse"`

	URL List `toml:"url"`
	// Requests are METHOD URL. With none, the key goes with any request to the URL's host.
	Requests List `toml:"requests"`

	// Key names variables, and Secret gives keys that stand in the settings.
	Key    List `toml:"key"`
	Secret List `toml:"secret"`
	// Declined has the ends of the keys that the user has told the agent not to take from a variable.
	Declined List `toml:"declined"`
	// KeyOptional says that the standard URL serves a client with no key too.
	KeyOptional bool `toml:"key_optional"`
	// KeyAs is the one variable in which the agent gets the first key, or else the one that a command prints.
	KeyAs string `toml:"key_as"`
	// Header carries the key, if that is neither Authorization nor X-Api-Key.
	Header          string `toml:"header"`
	Headers         List   `toml:"headers"`
	HeaderVariables List   `toml:"header_variables"`
	Query           List   `toml:"query"`
	// KeyCommand is a shell command that prints a key. KeyProgram is a program and its arguments that do.
	KeyCommand List `toml:"key_command"`
	KeyProgram List `toml:"key_program"`
	// LastKeyProgram prints a key for KeyAs, if there is no other and no login. Its only reference is {name}.
	LastKeyProgram []string `toml:"last_key_program"`
	// Login names the agent's login that goes to this provider. If LoginFirst holds, it outranks the variables.
	Login      string `toml:"login"`
	LoginFirst List   `toml:"login_first"`

	// Cloud is AWS or Google. Its account is used if there is no key.
	Cloud       string `toml:"cloud"`
	Region      List   `toml:"region"`
	MoreRegions List   `toml:"more_regions"`
	Project     List   `toml:"project"`
	Profile     List   `toml:"profile"`

	// Pass names the variables that go with the provider, and Blank the settings that only the host can act on.
	Pass  List `toml:"pass"`
	Blank List `toml:"blank"`
	// Env and Args are added to the agent's own. Each entry is left out unless all its references have values.
	Env  List   `toml:"env"`
	Args []List `toml:"args"`
}

// The values of Choice.Cloud.
const (
	AWS    = "aws"
	Google = "google"
)

// TakesURLFrom reports whether a variable can give any of the providers its URL.
func (spec *Spec) TakesURLFrom(variable string) bool {
	hasIt := func(c Choice) bool { return slices.Contains(c.URL, "{$"+variable+"}") }
	return hasIt(spec.Choice) || slices.ContainsFunc(spec.Choices, hasIt)
}

// over returns c, with the values of base after its own.
func (c Choice) over(base Choice) Choice {
	c.Like = cmp.Or(c.Like, base.Like)
	c.Refuse = cmp.Or(c.Refuse, base.Refuse)
	c.Header = cmp.Or(c.Header, base.Header)
	c.KeyOptional = c.KeyOptional || base.KeyOptional
	c.KeyAs = cmp.Or(c.KeyAs, base.KeyAs)
	c.Login = cmp.Or(c.Login, base.Login)
	c.Cloud = cmp.Or(c.Cloud, base.Cloud)
	c.LastKeyProgram = slices.Concat(c.LastKeyProgram, base.LastKeyProgram)
	c.Args = slices.Concat(c.Args, base.Args)
	more := base.lists()
	for i, list := range c.lists() {
		*list = slices.Concat(*list, *more[i])
	}
	return c
}

func (c *Choice) lists() []*List {
	return []*List{
		&c.SetUp, &c.URL, &c.Requests, &c.Key, &c.Secret, &c.Headers, &c.HeaderVariables, &c.Query, &c.KeyCommand,
		&c.KeyProgram, &c.Region, &c.MoreRegions, &c.Project, &c.Profile, &c.Pass, &c.Blank, &c.Env, &c.LoginFirst,
		&c.Declined,
	}
}

//go:embed known.toml
var knownText []byte

var known struct {
	once    sync.Once
	choices map[string]Choice
}

func knownChoices() map[string]Choice {
	known.once.Do(func() {
		if err := toml.Unmarshal(knownText, &known.choices); err != nil {
			panic(err)
		}
	})
	return known.choices
}
