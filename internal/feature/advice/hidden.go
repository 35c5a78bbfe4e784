package advice

import (
	"cmp"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/printable"
	"github.com/cordon/cordon/internal/feature/credentials"
	"github.com/cordon/cordon/internal/feature/disguise"
)

// hiddenSecret is a value of which a command sees only a placeholder that opens nothing. It holds no real value.
type hiddenSecret struct {
	// file is spelled as a flag takes it. shown is the placeholder.
	file, key, shown string
	// server is zero unless the secret is part of a URL.
	server policy.Target
	// isDatabase means that source would give the command a working URL.
	isDatabase bool
	source     policy.FileSource
	// credential is zero unless one has the key for its variable.
	credential policy.Credential

	wasReached, wasTold bool
}

func (h *hiddenSecret) isWeb() bool { return !h.isDatabase && (h.server.Port == 0 || h.server.IsWeb()) }

func (h *hiddenSecret) isVariableOf(c policy.Credential) bool { return slices.Contains(c.Env, h.key) }

// isFor reports whether the secret is meant for a server. Port 0 stands for a name that was refused on every port.
func (h *hiddenSecret) isFor(target policy.Target) bool {
	if h.server.Port == 0 {
		target.Port = cmp.Or(target.Port, defaultPorts["https"])
		return h.credential.Covers(target)
	}
	return (target.Port == 0 || target.Port == h.server.Port) &&
		(target.Name == h.server.Name || (target.IsLocalhost() && h.server.IsLocalhost()))
}

// hiddenSecrets reads the files that the plan disguises, those nearest to the workspace's top first.
func (s sandbox) hiddenSecrets(databases []policy.Target) (secrets []*hiddenSecret) {
	const mostFiles, mostSecrets = 64, 1024
	var names []string
	for _, rule := range s.Plan().Rules {
		if rule.Kind == link.Disguised {
			names = append(names, rule.Path)
		}
	}
	slices.Sort(names)
	slices.SortStableFunc(names, func(a, b string) int { return s.depth(a) - s.depth(b) })
	used, _ := s.Config().Policy.UsedCredentials()
	for _, name := range names[:min(len(names), mostFiles)] {
		for _, h := range s.secretsIn(name) {
			isGiven := slices.ContainsFunc(used, h.isVariableOf) || slices.ContainsFunc(databases, h.isFor)
			if !isGiven && len(secrets) < mostSecrets {
				secrets = append(secrets, h)
			}
		}
	}
	return secrets
}

func (s sandbox) depth(name string) int {
	const outside = 1 << 16
	if !paths.Within(name, s.Config().Workspace) {
		return outside
	}
	return strings.Count(name, "/")
}

func (s sandbox) secretsIn(name string) (secrets []*hiddenSecret) {
	format := paths.CredentialFormat(name)
	data, _ := credentials.ReadFile(name)
	text, hidden := disguise.File(format, data, nil)
	// An agent may read the advice, so that is made only of what the copy shows.
	shown := credentials.ReadSettings(format, text)
	relative, isInWorkspace := strings.CutPrefix(name, path.Clean(s.Config().Workspace)+"/")
	known := s.Config().Policy.KnownCredentials()
	for i, setting := range hidden {
		if i > 0 && hidden[i-1].Name == setting.Name {
			continue // another part of the same value
		}
		h := &hiddenSecret{file: relative, key: setting.Name, shown: "cordon-placeholder"}
		if address, err := url.Parse(shown[h.key]); err == nil && address.Host != "" {
			h.server, _ = policy.ParseAuthority(address.Host, defaultPorts[strings.Split(address.Scheme, "+")[0]])
		} else if words := strings.FieldsFunc(shown[h.key], isSeparator); len(words) > 0 {
			h.shown = words[len(words)-1]
		}
		if source, err := credentials.SourceFor(relative, h.key, shown[h.key]); err == nil {
			h.source, h.server = source, source.Server
			h.isDatabase = isInWorkspace && format == paths.DotenvFormat && !strings.Contains(relative, "=")
		}
		if at := slices.IndexFunc(known, h.isVariableOf); at >= 0 {
			h.credential = known[at]
		}
		secrets = append(secrets, h)
	}
	return secrets
}

var defaultPorts = map[string]uint16{
	"http": 80, "https": 443, "postgres": 5432, "postgresql": 5432, "redis": 6379, "rediss": 6379, "mysql": 3306,
	"mariadb": 3306, "mongodb": 27017, "amqp": 5672, "amqps": 5671, "smtp": 25, "smtps": 465, "mssql": 1433,
}

// explain says which secret is a placeholder, and how to have it work.
func (s sandbox) explain(h *hiddenSecret) string {
	start := h.key + " in " + h.file + " holds a placeholder in the sandbox; "
	switch {
	case h.isDatabase:
		return start + "to log in without showing the password, use --credential " +
			printable.ShellWord(h.source.String())
	case h.server.Port == 0 || h.isWeb():
		return start + s.howToSend(h.credential, h.server)
	}
	return start + "the gateway cannot log in to " + h.server.String() + ", but --read " +
		printable.ShellWord(h.file) + " shows the command all of that file's secrets"
}

// explainSent is for a placeholder that may be any of several secrets', none of which is known to be for the target.
func (s sandbox) explainSent(sent []*hiddenSecret, target policy.Target) string {
	const most = 3
	var places []string
	for _, h := range sent[:min(len(sent), most)] {
		places = append(places, h.key+" in "+h.file)
	}
	var credential policy.Credential
	for _, c := range s.Config().Policy.KnownCredentials() {
		if c.Covers(target) && len(c.Env) > 0 {
			credential = c
		}
	}
	return target.String() + " was sent the placeholder of " + strings.Join(places, " or ") + "; " +
		s.howToSend(credential, target)
}

// howToSend says how a key can reach a web server. credential is zero if none is defined for that.
func (s sandbox) howToSend(credential policy.Credential, target policy.Target) string {
	used, _ := s.Config().Policy.UsedCredentials()
	switch {
	case credential.Name == "":
		return "to send the real value without showing it, define a credential for " + target.Pattern() +
			" in your config, and use --credential NAME"
	case slices.ContainsFunc(used, func(c policy.Credential) bool { return c.Name == credential.Name }):
		return "--credential " + credential.Name + " works only through $" + credential.Env[0]
	case credentials.Has(s.Config().Host, credential):
		return "use --credential " + credential.Name
	}
	return "store the key with `cordon secret set " + credential.Env[0] + "`, and use --credential " + credential.Name
}
