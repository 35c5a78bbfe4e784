package agent

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/printable"
	"github.com/cordon/cordon/internal/feature/agent/provider"
	"github.com/cordon/cordon/internal/feature/agent/setup"
	"github.com/cordon/cordon/internal/feature/credentials"
	"github.com/cordon/cordon/internal/feature/program"
	"github.com/cordon/cordon/internal/feature/secret"
	"github.com/cordon/cordon/internal/feature/trust"
)

// providerSource gathers what the agent would choose its provider from.
type providerSource struct {
	*Launch
	finder *program.Finder
	// used are the credentials that the user has asked for.
	used  []policy.Credential
	env   map[string]string
	files map[string]*settingsFile
	// stored has the secrets that were asked for, as each costs a decryption.
	stored map[string]string
}

type settingsFile struct {
	data    []byte
	content object
	// members has the parts of a large file, of which content has those that were asked for.
	members map[string]json.RawMessage
	err     error
	// isHostile means that a repository or a sandbox may have written it.
	isHostile bool
	// isInHome means that the profile names it as a part of the user's own set-up.
	isInHome bool
}

func (l *Launch) newProviderSource(used []policy.Credential) *providerSource {
	s := &providerSource{
		Launch: l, finder: program.NewFinder(l.own), used: used,
		env: map[string]string{}, files: map[string]*settingsFile{}, stored: map[string]string{},
	}
	for _, pair := range l.own.Host.Environ {
		name, value, _ := strings.Cut(pair, "=")
		s.env[name] = value
	}
	for _, c := range l.own.Policy.KnownCredentials() {
		if address := s.movedURL(c); address != "" && (s.isUsed(c) || s.env[c.BaseURLEnv] == "") {
			s.env[c.BaseURLEnv] = address
		}
	}
	for _, entry := range l.own.Policy.Entries(policy.EnvSet) {
		s.env[entry.Name] = entry.Text
	}
	return s
}

func (s *providerSource) isUsed(c policy.Credential) bool {
	return slices.ContainsFunc(s.used, func(used policy.Credential) bool { return used.Name == c.Name })
}

// movedURL returns the base URL that the user's config gives a credential, or "".
func (s *providerSource) movedURL(c policy.Credential) string {
	builtIn := policy.BuiltInCredentials()
	at := slices.IndexFunc(builtIn, func(other policy.Credential) bool { return other.Name == c.Name })
	base, hasBase := c.Base()
	if !hasBase || c.BaseURLEnv == "" || (at < 0 && !s.isUsed(c)) || (at >= 0 && base.Name == builtIn[at].Hosts[0]) {
		return ""
	}
	if c.BasePath == "" {
		c.BasePath = s.agent.Provider.BasePath
	}
	return "https://" + strings.TrimSuffix(base.String(), ":443") + c.BasePath
}

// choose finds the providers. A file that a repository or a sandbox may have written has a say only as far as the user
// has approved it, and never in what runs on the host.
func (s *providerSource) choose() (provider.Result, error) {
	result, err := s.chooseWith(func(string) bool { return true })
	var hostile []string
	for _, name := range slices.Sorted(maps.Keys(s.files)) {
		if s.files[name].isHostile {
			hostile = append(hostile, name)
		}
	}
	if err == nil {
		err = s.checkExplicit(result)
	}
	if err != nil || len(hostile) == 0 {
		return result, err
	}
	own, err := s.chooseWith(func(name string) bool { return !s.files[name].isHostile })
	if err == nil && reflect.DeepEqual(own.Providers, result.Providers) {
		return own, nil
	}
	for _, p := range result.Providers {
		isOwn := func(other provider.Provider) bool { return slices.Equal(other.Command.Argv, p.Command.Argv) }
		if p.Command.Argv != nil && !p.Command.IsProfiles && !slices.ContainsFunc(own.Providers, isOwn) {
			return result, fmt.Errorf("%s chooses a command for the key, and the host runs nothing for a workspace; "+
				"move that setting to your own", printable.Line(strings.Join(hostile, " or ")))
		}
	}
	unapproved := slices.DeleteFunc(hostile, s.isApproved)
	approved, err := s.chooseWith(func(name string) bool { return !slices.Contains(unapproved, name) })
	if err != nil || !reflect.DeepEqual(approved.Providers, result.Providers) {
		return result, fmt.Errorf("%s changes the provider or its key, and you have not approved that; "+
			"see `cordon trust`, or move those settings to your own", printable.Line(strings.Join(unapproved, " or ")))
	}
	return approved, nil
}

func (s *providerSource) chooseWith(counts func(file string) bool) (provider.Result, error) {
	input := provider.Input{Env: s.env, Args: s.args, Key: s.key, Account: s.cloudAccount, ReadText: s.readText}
	input.Members = s.members
	for _, c := range s.used {
		input.Credentials = append(input.Credentials, c.Name)
	}
	input.Read = func(pattern, member string) (contents []map[string]any, err error) {
		for _, name := range s.locate(pattern) {
			file := s.read(name, member, strings.HasPrefix(pattern, "~/"))
			if file.err != nil && !file.isHostile { // the agent passes over such a file too
				return nil, file.err
			}
			if file.content != nil && counts(name) {
				contents = append(contents, file.content)
			}
		}
		return contents, nil
	}
	return s.agent.Provider.Choose(input)
}

// checkExplicit refuses a --env that the agent's settings would override.
func (s *providerSource) checkExplicit(result provider.Result) error {
	for _, entry := range s.own.Policy.Entries(policy.EnvSet) {
		value := result.Variables[entry.Name]
		choosesProvider := strings.HasSuffix(entry.Name, "_URL") || strings.Contains(entry.Name, "_USE_")
		if choosesProvider && result.Asked[entry.Name] && value != s.env[entry.Name] {
			return fmt.Errorf("%s sets %s, but the agent's settings set it too, and win; remove one of the two",
				entry.Origin, entry.Name)
		}
	}
	return nil
}

// locate returns the files that a profile's name stands for. ".../" stands for each folder from the workspace down to
// where the agent starts, and a last name may start with *.
func (s *providerSource) locate(pattern string) (names []string) {
	if rest, isInEach := strings.CutPrefix(pattern, ".../"); isInEach {
		for dir := s.own.StartDir(); paths.Within(dir, s.own.Workspace) && dir != "/"; dir = path.Dir(dir) {
			names = slices.Insert(names, 0, path.Join(dir, rest))
		}
		return names
	}
	name := s.onHost(pattern)
	if name == "" {
		return nil
	}
	if !path.IsAbs(name) {
		name = path.Join(s.own.StartDir(), name)
	}
	ending, isPattern := strings.CutPrefix(path.Base(name), "*")
	if !isPattern {
		return []string{name}
	}
	const mostFiles = 100
	entries, _, _ := hostfs.List(path.Dir(name), mostFiles)
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), ending) && !strings.HasPrefix(entry.Name(), ".") {
			names = append(names, path.Join(path.Dir(name), entry.Name()))
		}
	}
	slices.Sort(names)
	return names
}

// read reads a file once. If only one member of a large file is wanted, it decodes no other.
func (s *providerSource) read(name, member string, isInHome bool) *settingsFile {
	const largest, large = 64 << 20, 64 << 10
	file := s.files[name]
	if file == nil {
		file = &settingsFile{isInHome: isInHome}
		s.files[name] = file
		data, err := hostfs.ReadFile(name, largest)
		if hostfs.IsAbsent(err) {
			return file
		}
		file.data, file.isHostile = data, !s.finder.IsSafe(name)
		file.content = object{}
		if err == nil && (len(data) < large || member == "" || json.Unmarshal(data, &file.members) != nil) {
			file.content, err = parseProviderSettings(name, data)
		}
		if err != nil && setup.IsHiddenByUser(s.own, name) {
			file.content = nil // which is how the user starts without a broken file
		} else if err != nil {
			file.content, file.err = nil, fmt.Errorf("cannot read %s: %w; mend that file", printable.Line(name), err)
		}
	}
	for key, text := range file.members {
		if key == member || member == "" {
			var value any
			_ = json.Unmarshal(text, &value) // it is a part of valid JSON
			file.content[key] = value
		}
	}
	return file
}

func parseProviderSettings(name string, data []byte) (object, error) {
	if !strings.HasSuffix(name, ".env") {
		content, err := parseSettings(name, slices.Clone(data))
		return content, withoutQuote(err)
	}
	content := object{}
	for variable, value := range credentials.ReadSettings(paths.DotenvFormat, data) {
		content[variable] = value
	}
	return content, nil
}

// readText reads a file that holds a key. A relative name starts at the settings that have it.
func (s *providerSource) readText(name string) (string, error) {
	for _, settings := range slices.Sorted(maps.Keys(s.files)) {
		isRelative := !path.IsAbs(name) && !strings.HasPrefix(name, "~/")
		if isRelative && strings.Contains(string(s.files[settings].data), "{file:"+name+"}") {
			name = path.Join(path.Dir(settings), name)
		}
	}
	data, err := s.readSafe(name)
	return string(data), err
}

func (s *providerSource) isApproved(name string) bool {
	if !paths.Within(name, s.own.Workspace) {
		return false
	}
	rel := strings.TrimPrefix(name, s.own.Workspace+"/")
	files, err := trust.Open(s.own.Host, s.own.Origin).For(s.own.Workspace).AgentFiles([]string{rel})
	return err == nil && slices.ContainsFunc(files, func(file *trust.File) bool {
		return file.Path == rel && file.Approved && file.IsWhole() && bytes.Equal(file.Content, s.files[name].data)
	})
}

// key returns the value for a key's variable: the one that Cordon's or the agent's settings give, or else a stored
// secret, or else the host's. A credential's stored secret goes only to that credential's hosts.
func (s *providerSource) key(variable, own string, site provider.Site) (string, error) {
	if name, isStored := strings.CutPrefix(own, policy.SecretPrefix); isStored && own == s.env[variable] {
		return s.storedKey(name)
	}
	isForVariable := func(c policy.Credential) bool { return slices.Contains(c.Env, variable) }
	known := s.own.Policy.KnownCredentials()
	known = slices.DeleteFunc(known, func(c policy.Credential) bool { return !isForVariable(c) })
	if variable == "GH_TOKEN" || variable == "GITHUB_TOKEN" {
		return own, nil // Copilot reads these too, but the credential github is no model's
	}
	if at := slices.IndexFunc(s.used, isForVariable); at >= 0 {
		if known = s.used[at : at+1]; !known[0].Covers(site.Target) {
			return "", fmt.Errorf("that is %s, but the credential %s goes only to %s; add it to hosts in "+
				"[credentials.%[2]s], or do without the credential", site.Pattern(), known[0].Name,
				strings.Join(known[0].Hosts, ", "))
		}
	} else if onHost, _ := s.own.Host.Getenv(variable); own != "" && own != strings.TrimSpace(onHost) {
		return own, nil
	}
	names := []string{variable}
	if at := slices.IndexFunc(known, func(c policy.Credential) bool { return c.Covers(site.Target) }); at >= 0 {
		if names = append(slices.Clone(known[at].Env), known[at].Name); known[at].Secret != "" {
			return s.storedKey(known[at].Secret)
		}
	} else if len(known) > 0 {
		if _, err := s.secrets().Describe(variable); err == nil && own == "" && !site.IsLocal() {
			s.noteWithheld(variable, known[0], site)
		}
		return own, nil
	}
	for _, name := range names {
		if _, err := s.secrets().Describe(name); err == nil {
			return s.storedKey(name)
		}
	}
	return own, nil
}

func (s *providerSource) noteWithheld(variable string, c policy.Credential, site provider.Site) {
	what := fmt.Sprintf("the stored %s, as %s is not among the hosts in [credentials.%s]",
		variable, site.Pattern(), c.Name)
	if !slices.Contains(s.leftOut, what) {
		s.leaveOut(what)
	}
}

func (s *providerSource) secrets() *secret.Store { return secret.Open(s.own.Host.StateDir()) }

func (s *providerSource) storedKey(name string) (string, error) {
	if s.stored[name] != "" {
		return s.stored[name], nil
	}
	value, err := s.secrets().Get(name)
	if errors.Is(err, secret.ErrAbsent) {
		return "", fmt.Errorf("there is no secret %s; store it with `cordon secret set %[1]s`", printable.Line(name))
	}
	s.stored[name] = strings.TrimSpace(value)
	return s.stored[name], err
}
