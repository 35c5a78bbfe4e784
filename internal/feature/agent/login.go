package agent

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// loginsDir is in the state directory. Its last name is the format's version.
const loginsDir = "logins/v1"

// Login says how the agent logs in, and where it keeps the result.
type Login struct {
	// Args make the agent log in.
	Args []string `toml:"args"`
	// Hosts are those that a login needs.
	Hosts []string `toml:"hosts"`
}

type usedLogin struct{ logins }

func (a *Agent) loginFiles() []loginFile {
	oauth := plain("accessToken refreshToken expiresAt refreshTokenExpiresAt scopes subscriptionType rateLimitTier")
	return map[string][]loginFile{
		"claude": {
			{".claude/.credentials.json", fields{"claudeAiOauth": oauth}}, {".claude.json", fields{"primaryApiKey": nil}},
		},
		"codex": {{".codex/auth.json", fields{
			"auth_mode": nil, "OPENAI_API_KEY": nil, "last_refresh": nil,
			"tokens": plain("id_token access_token refresh_token account_id"),
		}}},
		// An entry of the type "wellknown" loads config from its URL, so its "token" field is not shared.
		"opencode": {
			{".local/share/opencode/auth.json", fields{anyProvider: plain("type key access refresh expires accountId")}},
		},
	}[a.Name]
}

func (l *Launch) findLogin() error {
	dir := path.Join(hostfs.Resolve(l.own.Host.StateDir()).Path, loginsDir)
	s := logins{agent: l.agent, dir: dir, home: l.home, isLogin: l.request.Login}
	l.login.logins = s
	held, err := s.stored()
	if err != nil {
		return err
	}
	if s.isLogin {
		l.args = slices.Concat(l.agent.Login.Args, l.args)
		l.set(policy.Allow, l.agent.Login.Hosts...)
	} else if len(held) > 0 {
		l.Keyless = nil
		l.set(policy.Allow, l.agent.Login.Hosts...)
		l.extras.Login = &config.Login{
			Hosts: l.agent.Login.Hosts, Has: s.isKnown, Add: s.noteIssued, Command: "cordon " + l.agent.Name + " --login",
		}
	}
	l.atStart = append(l.atStart, s.prepareKnown, func() error {
		l.atEnd = append(l.atEnd, func() error { return s.sync(agentRunning) })
		return s.sync(agentNotStarted)
	})
	return nil
}

// loginFile is a file in an agent's home that holds a login among other things. Only the listed fields are copied
// from one workspace's home to another's, since other fields can make the agent run code.
type loginFile struct {
	name   string
	fields fields
}

// fields is an allowlist of JSON fields. An entry is nil for a scalar or a list of scalars, or has an object's fields.
type fields map[string]fields

// anyProvider matches a field that holds an OAuth login or an API key, under any name that is not a URL.
const anyProvider = "*"

// plain returns the allowlist for scalar fields, whose names are separated by spaces.
func plain(names string) fields {
	f := fields{}
	for name := range strings.FieldsSeq(names) {
		f[name] = nil
	}
	return f
}

// isNested reports whether a JSON value is or contains an object.
func isNested(value any) bool {
	switch value := value.(type) {
	case map[string]any:
		return true
	case []any:
		return slices.ContainsFunc(value, isNested)
	}
	return false
}

// pick returns the allowed fields of an object.
func (f fields) pick(from map[string]any) map[string]any {
	picked := map[string]any{}
	for name, value := range from {
		inner, known := f[name]
		child, isObject := value.(map[string]any)
		if !known && (child["type"] == "oauth" || child["type"] == "api") && !strings.ContainsAny(name, ":/") {
			inner, known = f[anyProvider]
		}
		if known && inner != nil && isObject {
			picked[name] = inner.pick(child)
		} else if known && inner == nil && !isNested(value) {
			picked[name] = value
		}
	}
	return picked
}

// login has the allowed fields of each file that has any, by the file's name.
type login map[string]map[string]any

func (l login) digest() string {
	if len(l) == 0 {
		return ""
	}
	return fmt.Sprintf("%x", sha256.Sum256([]byte(asJSON(l))))
}

// logins keeps one home in step with the store, which has the agent's one login for all workspaces.
type logins struct {
	agent *Agent
	dir   string
	home  home
	// isLogin means that the user is logging in there, with no project.
	isLogin bool
}

func (s logins) file() string { return path.Join(s.dir, s.agent.Name+".json") }

// marker is the file with the digest of the login that the home last had in common with the store.
func (s logins) marker() string { return string(s.home) + ".login" }

func (s logins) stored() (login, error) {
	held := login{}
	data, err := hostfs.ReadFile(s.file(), maxStateFile)
	if hostfs.IsAbsent(err) {
		return held, nil
	}
	if err == nil {
		err = decode(data, &held)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the login in %s (%w); remove that file, and log in again", s.file(), err)
	}
	return held, nil
}

func (s logins) inHome() (login, error) {
	const largest = 256 << 10
	held := login{}
	for _, file := range s.agent.loginFiles() {
		content, err := s.home.read(file.name)
		if err != nil {
			return nil, err
		}
		if picked := file.fields.pick(content); len(picked) > 0 {
			held[file.name] = picked
		}
	}
	if len(asJSON(held)) > largest {
		return nil, errors.New("it is too large to be a login")
	}
	return held, nil
}

// agentPhase says whether the agent may be writing to its home.
type agentPhase uint8

const (
	agentNotStarted agentPhase = iota
	agentRunning
)

// sync copies a changed login from the home to the store, or the other way, as a refresh in one workspace voids the
// token in all others. If both have changed, the store wins. The store also replaces a file that cannot be read,
// unless the agent may be in the middle of writing it.
func (s logins) sync(phase agentPhase) error {
	return s.withStored(func(stored login) error { return s.syncWith(stored, phase) })
}

func (s logins) syncWith(stored login, phase agentPhase) (err error) {
	marked, _ := hostfs.ReadFile(s.marker(), 2*sha256.Size)
	local, unreadable := s.inHome()
	switch {
	case unreadable != nil && (phase == agentRunning || len(stored) == 0):
		return nil
	case unreadable == nil && local.digest() == stored.digest():
	case unreadable == nil && stored.digest() == string(marked):
		// Only the home has changed.
		stored = local
		if s.isLogin {
			err = s.addKnown(local, local.keys())
		}
		if err == nil {
			err = hostfs.WriteState(s.file(), []byte(asJSON(local)))
		}
	default:
		err = s.copyToHome(stored)
	}
	if err != nil || stored.digest() == string(marked) {
		return err
	}
	return hostfs.WriteState(s.marker(), []byte(stored.digest()))
}

// copyToHome replaces the login's fields in the home's files, and keeps all other fields.
func (s logins) copyToHome(stored login) (err error) {
	for _, file := range s.agent.loginFiles() {
		content, readErr := s.home.read(file.name)
		if readErr == nil && asJSON(file.fields.pick(content)) == asJSON(file.fields.pick(stored[file.name])) {
			continue
		}
		err = errors.Join(err, s.home.edit(file.name, func(content object) {
			for name := range file.fields.pick(content) {
				delete(content, name)
			}
			maps.Copy(content, file.fields.pick(stored[file.name]))
		}))
	}
	return err
}
